/* An FMI 3 model whose arrays have `size` elements: outlet[i] = setpoint[i] + clock / 600.
 * Like EnergyPlus, it may insist on a stop time, and on one length of step. */

#include <stdlib.h>
#include <string.h>

#include "fmi3Functions.h"

enum { TIME, SIZE, NEEDS_STOP, ONLY_STEP, SETPOINT, OUTLET };

typedef struct {
    bool configuring;
    size_t size;
    double needs_stop, only_step, clock, setpoint[8];
} Model;

fmi3Instance fmi3InstantiateCoSimulation(
    fmi3String name, fmi3String token, fmi3String resources, bool visible, bool logging,
    bool events, bool early, const fmi3ValueReference required[], size_t count,
    fmi3InstanceEnvironment environment, fmi3LogMessageCallback log,
    fmi3IntermediateUpdateCallback update) {
    Model *m = calloc(1, sizeof(Model));
    m->size = 2;
    return m;
}

void fmi3FreeInstance(fmi3Instance m) { free(m); }
fmi3Status fmi3Terminate(fmi3Instance m) { return fmi3OK; }
fmi3Status fmi3ExitInitializationMode(fmi3Instance m) { return fmi3OK; }
fmi3Status fmi3EnterConfigurationMode(fmi3Instance m) { return !(((Model *)m)->configuring = 1); }
fmi3Status fmi3ExitConfigurationMode(fmi3Instance m) { return ((Model *)m)->configuring = 0; }

fmi3Status fmi3EnterInitializationMode(fmi3Instance m, bool has_tolerance, double tolerance,
                                       double start, bool has_stop, double stop) {
    return ((Model *)m)->needs_stop && !has_stop ? fmi3Error : fmi3OK;
}

fmi3Status fmi3SetUInt64(fmi3Instance instance, const fmi3ValueReference references[],
                         size_t count, const fmi3UInt64 values[], size_t total) {
    Model *m = instance;
    if (!m->configuring || values[0] > 8) return fmi3Error;
    m->size = values[0];
    return fmi3OK;
}

fmi3Status fmi3SetFloat64(fmi3Instance instance, const fmi3ValueReference references[],
                          size_t count, const double values[], size_t total) {
    Model *m = instance;
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = references[i] == SETPOINT ? m->size : 1;
        if (used + size > total) return fmi3Error;
        double *target = references[i] == SETPOINT     ? m->setpoint
                         : references[i] == NEEDS_STOP ? &m->needs_stop
                                                       : &m->only_step;
        memcpy(target, values + used, size * sizeof(double));
        used += size;
    }
    return used == total ? fmi3OK : fmi3Error;
}

fmi3Status fmi3GetFloat64(fmi3Instance instance, const fmi3ValueReference references[],
                          size_t count, double values[], size_t total) {
    Model *m = instance;
    if (total != count * m->size) return fmi3Error;
    for (size_t i = 0; i < total; i++) {
        values[i] = m->setpoint[i % m->size] + (references[i / m->size] == OUTLET) * m->clock / 600;
    }
    return fmi3OK;
}

fmi3Status fmi3DoStep(fmi3Instance instance, double time, double step, bool no_return,
                      bool *event, bool *terminate, bool *early, double *reached) {
    Model *m = instance;
    if (time != m->clock || (m->only_step && step != m->only_step)) return fmi3Error;
    *event = *terminate = *early = false;
    *reached = m->clock += step;
    return fmi3OK;
}
