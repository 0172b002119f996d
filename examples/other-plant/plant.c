/* A small liquid-cooled hall as an FMI 3 co-simulation FMU. It shares no equations with the twin.
 *
 * Flow goes with the root of the pressure, through equal-percentage valves. Racks have a metal
 * mass, return pipes have a delay, and PI loops drive each CDU's bypass and the tower's fan. The
 * tower works on enthalpy (effectiveness-NTU), and feeds the CDUs with no exchanger between.
 * The numbers are invented: they describe no real site. */

#include <math.h>
#include <stdlib.h>

#include "fmi3Functions.h"

enum { CDUS = 3, ROWS = 3, PIPE_CELLS = 6 };

/* Value references, as in plant.xml. */
enum {
    LOAD = 1, VALVE, SUPPLY_SET, HEAD_SET, BASIN_SET, WET_BULB, FOULING,
    OUTLET, SUPPLY, BASIN, FAN_POWER, PUMP_POWER, TOWER_PUMP_POWER, WET_FLOOR
};

static const double WATER = 4.18; /* kJ/(kg K). Inside, all is in degC, kW, kg and kPa. */
static const double TOWER_FLOW = 20.0, AIR_FLOW = 20.0, LONGEST_STEP = 0.5;

typedef struct {
    double metal[ROWS], water[ROWS], pipe[PIPE_CELLS], supply, head, integral, open;
} Cdu;

typedef struct {
    /* The interface, in kW, %, degF and psi. */
    double load[CDUS][ROWS], valve[CDUS][ROWS], supply_set[CDUS], head_set[CDUS];
    double basin_set, wet_bulb, fouling;
    double outlet[CDUS][ROWS], supply[CDUS], basin_shown, pump_power[CDUS], tower_pump_power;
    float fan_power;

    Cdu cdu[CDUS];
    double warm, basin, fan, fan_integral;
} Hall;

static double celsius(double f) { return (f - 32) / 1.8; }
static double fahrenheit(double c) { return 1.8 * c + 32; }
static double clamp(double x, double low, double high) { return fmin(fmax(x, low), high); }

/* kJ/kg of saturated air at sea level. */
static double enthalpy(double c) {
    double vapour = 0.61094 * exp(17.625 * c / (c + 243.04));
    return 1.006 * c + 0.622 * vapour / fmax(101.325 - vapour, 5) * (2501 + 1.86 * c);
}

static double counterflow(double ntu, double ratio) {
    if (fabs(1 - ratio) < 1e-6) return ntu / (1 + ntu);
    double decay = exp(-ntu * (1 - ratio));
    return (1 - decay) / (1 - ratio * decay);
}

static double pi(double *integral, double error, double gain, double reset, double dt) {
    *integral = clamp(*integral + gain * error * dt / reset, 0, 1);
    return clamp(*integral + gain * error, 0, 1);
}

/* Returns the heat that the CDU gives to the tower's water. */
static double step_cdu(Hall *h, int i, double dt) {
    Cdu *c = &h->cdu[i];
    double flow = 0, carried = 0;
    c->head += dt / 20 * (fmax(6.894757 * h->head_set[i], 1) - c->head);
    for (int j = 0; j < ROWS; j++) {
        double valve = pow(30, clamp(h->valve[i][j] / 100, 0, 1) - 1.0 / ROWS);
        double row = 0.391 * sqrt(c->head / (1 + 1 / (valve * valve)));
        double into_water = 12 * (c->metal[j] - c->water[j]);
        c->metal[j] += dt / 150 * (h->load[i][j] - into_water);
        c->water[j] += dt / (35 * WATER) * (into_water + row * WATER * (c->supply - c->water[j]));
        flow += row;
        carried += row * c->water[j];
    }
    double back = carried / flow;
    for (int k = 0; k < PIPE_CELLS; k++) back = c->pipe[k] += dt * flow / 15 * (back - c->pipe[k]);

    double asked = pi(&c->integral, c->supply - celsius(h->supply_set[i]), 0.03, 90, dt);
    c->open += dt / 25 * (fmax(asked, 0.02) - c->open);
    double through = c->open * flow * WATER;
    double ratio = through / (TOWER_FLOW / CDUS * WATER);
    double heat = counterflow(70 / h->fouling / through, ratio) * through * (back - h->basin);
    c->supply += dt / (60 * WATER) * (flow * WATER * (back - c->supply) - heat);
    h->pump_power[i] = 0.3 + 0.011 * c->head * flow;
    return heat;
}

static void step_tower(Hall *h, double heat, double dt) {
    double wet_bulb = celsius(h->wet_bulb);
    h->fan += dt / 15 * (pi(&h->fan_integral, h->basin - celsius(h->basin_set), 0.12, 200, dt) - h->fan);
    double air = AIR_FLOW * (0.08 + 0.92 * h->fan);
    double slope = enthalpy(h->warm) - enthalpy(h->warm - 1);
    double reach = counterflow(1.2 * pow(TOWER_FLOW / air, 0.4), air * slope / (TOWER_FLOW * WATER));
    double shed = reach * air * (enthalpy(h->warm) - enthalpy(wet_bulb));
    double turned = TOWER_FLOW * WATER * (h->warm - h->basin);
    h->warm += dt / (1500 * WATER) * (heat - turned);
    h->basin += dt / (3000 * WATER) * (turned - shed);
}

/* Returns whether the coolant is still liquid. */
static bool advance(Hall *h, double span) {
    bool liquid = true;
    double steps = ceil(span / LONGEST_STEP);
    for (int n = 0; n < steps; n++) {
        double heat = 0;
        for (int i = 0; i < CDUS; i++) heat += step_cdu(h, i, span / steps);
        step_tower(h, heat, span / steps);
    }
    for (int i = 0; i < CDUS; i++) {
        h->supply[i] = fahrenheit(h->cdu[i].supply);
        for (int j = 0; j < ROWS; j++) {
            h->outlet[i][j] = fahrenheit(h->cdu[i].water[j]);
            liquid &= h->cdu[i].water[j] < 100;
        }
    }
    h->basin_shown = fahrenheit(h->basin);
    h->fan_power = (float)(30 * pow(h->fan, 2.7));
    return liquid;
}

static size_t locate(Hall *h, fmi3ValueReference reference, double **values) {
    switch (reference) {
    case LOAD: *values = h->load[0]; return CDUS * ROWS;
    case VALVE: *values = h->valve[0]; return CDUS * ROWS;
    case OUTLET: *values = h->outlet[0]; return CDUS * ROWS;
    case SUPPLY_SET: *values = h->supply_set; return CDUS;
    case HEAD_SET: *values = h->head_set; return CDUS;
    case SUPPLY: *values = h->supply; return CDUS;
    case PUMP_POWER: *values = h->pump_power; return CDUS;
    case BASIN_SET: *values = &h->basin_set; return 1;
    case WET_BULB: *values = &h->wet_bulb; return 1;
    case FOULING: *values = &h->fouling; return 1;
    case BASIN: *values = &h->basin_shown; return 1;
    case TOWER_PUMP_POWER: *values = &h->tower_pump_power; return 1;
    default: return 0;
    }
}

static void begin(Hall *h) {
    for (int i = 0; i < CDUS; i++) {
        h->supply_set[i] = 82, h->head_set[i] = 4;
        for (int j = 0; j < ROWS; j++) h->valve[i][j] = 33;
    }
    h->basin_set = 78, h->wet_bulb = 68, h->fouling = 1, h->tower_pump_power = 6;
}

#include "fmi.h"

fmi3Status fmi3GetFloat32(fmi3Instance h, const fmi3ValueReference references[], size_t count,
                          fmi3Float32 values[], size_t room) {
    if (count != 1 || room != 1 || references[0] != FAN_POWER) return fmi3Error;
    values[0] = ((Hall *)h)->fan_power;
    return fmi3OK;
}

/* This hall never leaks. */
fmi3Status fmi3GetBoolean(fmi3Instance h, const fmi3ValueReference references[], size_t count,
                          fmi3Boolean values[], size_t room) {
    if (count != 1 || room != 1 || references[0] != WET_FLOOR) return fmi3Error;
    values[0] = false;
    return fmi3OK;
}
