/* An AI hall as an FMI 3 co-simulation FMU. It shares no equations with Coldloop's model.
 *
 * Three unequal CDUs, each with one row of racks and no branch valves, stand on a dry cooler with
 * adiabatic pads and a trim chiller. Exchangers and pipes are rows of finite volumes, so delays
 * shrink with flow. PI loops drive each pump's speed, each equal-percentage primary valve, the
 * fans and the chiller. The numbers are invented: they describe no real site.
 *
 * All is in degC, kW, kg, kPa and seconds. */

#include <math.h>
#include <stdlib.h>

#include "fmi3Functions.h"

enum { CDUS = 3, PLATES = 8, PIPE = 4, COILS = 6 };

/* Value references, as in dry-hall.xml. */
enum {
    LOAD = 1, SUPPLY_SET, DP_SET, WATER_SET, DRY_BULB, WET_BULB,
    RATED, RISE, PLATE_SIZE, PUMP_SIZE, VALVE_GAIN, VALVE_STROKE, PUMP_RESET, PIPE_TIME, RACK_TIME,
    COOLER_SIZE, FAN_SIZE, PADS_ABOVE, CARNOT, FACILITY_PUMP_SIZE, LOOP_TIME,
    RETURN, CHIP, SUPPLY, DP, FLOW, VALVE, PUMP_POWER, WATER, FAN_POWER, CHILLER_POWER,
    FACILITY_PUMP_POWER
};

static const double GLYCOL = 3.9, FACILITY = 4.18; /* kJ/(kg K) */
static const double RATED_DP = 180, LONGEST_STEP = 1.0;

typedef struct {
    double hot[PLATES], cold[PLATES], out[PIPE], back[PIPE], plate;
    double speed, pump_integral, valve_integral;
} Cdu;

typedef struct {
    double load[CDUS], supply_set[CDUS], dp_set[CDUS], water_set, dry_bulb, wet_bulb;
    double rated[CDUS], rise[CDUS], plate_size[CDUS], pump_size, valve_gain, valve_stroke;
    double pump_reset, pipe_time, rack_time, cooler_size, fan_size, pads_above, carnot;
    double facility_pump_size, loop_time;
    double ret[CDUS], chip[CDUS], supply[CDUS], dp[CDUS], flow[CDUS], valve[CDUS];
    double pump_power[CDUS], water, fan_power, chiller_power, facility_pump_power;

    Cdu cdu[CDUS];
    double warm[PIPE], coil[COILS], fan, fan_integral, chill, chill_integral, wetness;
    bool pads;
} Hall;

static double clamp(double x, double low, double high) { return fmin(fmax(x, low), high); }

static double pi(double *integral, double error, double gain, double reset, double dt) {
    *integral = clamp(*integral + gain * error * dt / reset, 0, 1);
    return clamp(*integral + gain * error, 0, 1);
}

/* Moves water through a row of volumes, each renewed `turns` times, and returns what leaves. */
static double carry(double *cells, double entering, double turns) {
    for (int k = 0; k < PIPE; k++) entering = cells[k] = (cells[k] + turns * entering) / (1 + turns);
    return entering;
}

/* Returns the primary flow, in kW/K. */
static double step_cdu(Hall *h, int i, double dt) {
    Cdu *c = &h->cdu[i];
    double rated = h->rated[i] / h->rise[i]; /* The flow at RATED_DP, in kW/K. */

    double error = (h->dp_set[i] - h->dp[i]) / RATED_DP;
    double speed = fmax(pi(&c->pump_integral, error, 0.1, h->pump_reset, dt), 0.2);
    c->speed += dt / (8 + dt) * (speed - c->speed);
    double part = 1.3 * c->speed, flow = part * rated, root = sqrt(part);
    h->dp[i] = RATED_DP * part * (0.12 + 0.88 * part) * (1 - 0.003 * (h->supply[i] - 30));
    h->flow[i] = flow / GLYCOL / 1.02;
    h->pump_power[i] = h->pump_size * rated * (0.008 + 0.107 * part * part * (0.15 + 0.85 * part));

    double turns = dt * part * PIPE / h->pipe_time;
    double inlet = carry(c->out, h->supply[i], turns);
    c->plate += dt / (h->rack_time * rated + dt * flow) * (h->load[i] + flow * (inlet - c->plate));
    double junction = (inlet + c->plate) / 2 + h->load[i] / h->rated[i] * (24 + 11 / root);
    h->chip[i] += dt / (6 + dt) * (junction - h->chip[i]);
    h->ret[i] = carry(c->back, c->plate, turns);

    double asked = pi(&c->valve_integral, h->supply[i] - h->supply_set[i], h->valve_gain, 70, dt);
    double stroke = dt / h->valve_stroke;
    h->valve[i] += clamp(dt / (10 + dt) * (asked - h->valve[i]), -stroke, stroke);
    double kv = exp(3.9 * (h->valve[i] - 1));
    double opened = 1.35 * kv / sqrt(1 + 0.5 * kv * kv), primary = opened * h->rated[i] / 10;

    double film = 1 / (root * sqrt(root)) + 1 / sqrt(opened * sqrt(opened));
    double ua = h->plate_size[i] * h->rated[i] * 1.1 / film / PLATES;
    double store = 1.2 * rated / dt, hot = h->ret[i], cold = h->water;
    for (int k = 0; k < PLATES; k++) {
        /* Both sides of one plate are solved together, which keeps any step stable. */
        double beyond = k + 1 < PLATES ? c->cold[k + 1] : cold;
        double a = store + flow, b = store + primary;
        double one = (store * c->hot[k] + flow * hot) / a;
        double other = (store * c->cold[k] + primary * beyond) / b;
        double passed = (one - other) / (1 / ua + 1 / a + 1 / b);
        hot = c->hot[k] = one - passed / a;
        c->cold[k] = other + passed / b;
    }
    h->supply[i] = hot;
    return primary;
}

static void step_facility(Hall *h, double drawn, double carried, double dt) {
    double hall = h->rated[0] + h->rated[1] + h->rated[2];
    /* A bypass keeps a least flow through the cooler. */
    double flow = fmax(drawn, 0.02 * hall), part = flow / (hall / 10);
    double mixed = (carried + (flow - drawn) * h->water) / flow;
    h->facility_pump_power = h->facility_pump_size * hall * (0.003 + part * (0.011 + 0.006 * part));
    double water = carry(h->warm, mixed, dt * part * PIPE / h->loop_time);

    h->pads = h->dry_bulb > h->pads_above - (h->pads ? 1.0 : 0.0);
    h->wetness += dt / (120 + dt) * (h->pads - h->wetness);
    double air = h->dry_bulb - 0.75 * h->wetness * fmax(h->dry_bulb - h->wet_bulb, 0);
    double asked = pi(&h->fan_integral, h->coil[COILS - 1] - h->water_set, 0.05, 90, dt);
    h->fan += dt / (15 + dt) * (asked - h->fan);
    h->fan_power = h->fan_size * hall * 0.05 * h->fan * h->fan * (0.04 + 0.96 * h->fan);
    double draught = (0.02 + 0.98 * h->fan) * (water > air);
    double ua = h->cooler_size * hall * 0.1 / COILS * draught / (0.8 + 0.2 * sqrt(draught));
    double store = 0.25 * hall / dt;
    for (int k = 0; k < COILS; k++) {
        water = h->coil[k] = (store * h->coil[k] + flow * water + ua * air) / (store + flow + ua);
    }

    double trim = pi(&h->chill_integral, h->water - h->water_set - 0.2, 0.05, 60, dt);
    h->chill += dt / (30 + dt) * ((h->carnot > 0) * trim - h->chill);
    double lifted = 1.1 * hall * h->chill, lift = fmax(h->dry_bulb + 14 - (h->water - 4), 14);
    double cop = fmax(h->carnot, 0.01) * (h->water + 269) / lift * (0.75 + 0.25 * sqrt(h->chill));
    h->chiller_power = lifted / cop;
    h->water += dt / (h->loop_time * hall / 10 + dt * flow) * (flow * (water - h->water) - lifted);
}

/* Returns whether the coolant is still liquid. */
static bool advance(Hall *h, double span) {
    double steps = ceil(span / LONGEST_STEP);
    for (int n = 0; n < steps; n++) {
        double drawn = 0, carried = 0;
        for (int i = 0; i < CDUS; i++) {
            double primary = step_cdu(h, i, span / steps);
            drawn += primary;
            carried += primary * h->cdu[i].cold[0];
        }
        step_facility(h, drawn, carried, span / steps);
    }
    return fmax(h->ret[0], fmax(h->ret[1], h->ret[2])) < 100;
}

static size_t locate(Hall *h, fmi3ValueReference reference, double **values) {
    double *const by_cdu[] = {
        [LOAD] = h->load, [SUPPLY_SET] = h->supply_set, [DP_SET] = h->dp_set, [RATED] = h->rated,
        [RISE] = h->rise, [PLATE_SIZE] = h->plate_size, [RETURN] = h->ret, [CHIP] = h->chip,
        [SUPPLY] = h->supply, [DP] = h->dp, [FLOW] = h->flow, [VALVE] = h->valve,
        [PUMP_POWER] = h->pump_power, [FACILITY_PUMP_POWER] = NULL,
    };
    double *const single[] = {
        [WATER_SET] = &h->water_set, [DRY_BULB] = &h->dry_bulb, [WET_BULB] = &h->wet_bulb,
        [PUMP_SIZE] = &h->pump_size, [VALVE_GAIN] = &h->valve_gain,
        [VALVE_STROKE] = &h->valve_stroke, [PUMP_RESET] = &h->pump_reset,
        [PIPE_TIME] = &h->pipe_time, [RACK_TIME] = &h->rack_time, [COOLER_SIZE] = &h->cooler_size,
        [FAN_SIZE] = &h->fan_size, [PADS_ABOVE] = &h->pads_above, [CARNOT] = &h->carnot,
        [FACILITY_PUMP_SIZE] = &h->facility_pump_size, [LOOP_TIME] = &h->loop_time,
        [WATER] = &h->water, [FAN_POWER] = &h->fan_power, [CHILLER_POWER] = &h->chiller_power,
        [FACILITY_PUMP_POWER] = &h->facility_pump_power,
    };
    if (reference > FACILITY_PUMP_POWER) return 0;
    *values = by_cdu[reference] ? by_cdu[reference] : single[reference];
    return by_cdu[reference] ? CDUS : single[reference] != NULL;
}

/* The start values of dry-hall.xml. */
static void begin(Hall *h) {
    *h = (Hall){
        .supply_set = {30, 30, 30}, .dp_set = {180, 180, 180}, .water_set = 22,
        .dry_bulb = 15, .wet_bulb = 11,
        .rated = {600, 400, 250}, .rise = {10.5, 11, 10}, .plate_size = {1, 0.95, 0.8},
        .pump_size = 1, .valve_gain = 0.04, .valve_stroke = 90, .pump_reset = 12, .pipe_time = 14,
        .rack_time = 14, .cooler_size = 1, .fan_size = 1, .pads_above = 23, .carnot = 0.6,
        .facility_pump_size = 1, .loop_time = 40,
    };
}

#include "fmi.h"
