/* FMI 3 co-simulation, for a model that has defined `Hall`, `begin`, `locate` and `advance`. */

/* Copies from `in` to the variables, or else from the variables to `out`. */
static fmi3Status copy(Hall *h, const fmi3ValueReference references[], size_t count,
                       const double *in, double *out, size_t room) {
    size_t done = 0;
    for (size_t r = 0; r < count; r++) {
        double *own;
        size_t size = locate(h, references[r], &own);
        if (!size || done + size > room) return fmi3Error;
        for (size_t k = 0; k < size; k++, done++) {
            if (in) own[k] = in[done];
            else out[done] = own[k];
        }
    }
    return done == room ? fmi3OK : fmi3Error;
}

const char *fmi3GetVersion(void) { return fmi3Version; }

fmi3Instance fmi3InstantiateCoSimulation(
    fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible,
    fmi3Boolean logging, fmi3Boolean event_mode, fmi3Boolean early_return,
    const fmi3ValueReference required[], size_t count, fmi3InstanceEnvironment environment,
    fmi3LogMessageCallback log, fmi3IntermediateUpdateCallback update) {
    Hall *h = calloc(1, sizeof *h);
    if (h) begin(h);
    return h;
}

void fmi3FreeInstance(fmi3Instance h) { free(h); }

fmi3Status fmi3EnterInitializationMode(fmi3Instance h, fmi3Boolean has_tolerance,
                                       fmi3Float64 tolerance, fmi3Float64 start,
                                       fmi3Boolean has_stop, fmi3Float64 stop) {
    return fmi3OK;
}

/* Four hours at the first inputs bring the plant to rest. */
fmi3Status fmi3ExitInitializationMode(fmi3Instance h) {
    return advance(h, 4 * 3600) ? fmi3OK : fmi3Error;
}

fmi3Status fmi3Terminate(fmi3Instance h) { return fmi3OK; }

fmi3Status fmi3DoStep(fmi3Instance h, fmi3Float64 time, fmi3Float64 span, fmi3Boolean no_rollback,
                      fmi3Boolean *event, fmi3Boolean *terminate, fmi3Boolean *early,
                      fmi3Float64 *reached) {
    *event = *early = false;
    *terminate = !advance(h, span);
    *reached = time + span;
    return fmi3OK;
}

fmi3Status fmi3GetFloat64(fmi3Instance h, const fmi3ValueReference references[], size_t count,
                          fmi3Float64 values[], size_t room) {
    return copy(h, references, count, NULL, values, room);
}

fmi3Status fmi3SetFloat64(fmi3Instance h, const fmi3ValueReference references[], size_t count,
                          const fmi3Float64 values[], size_t room) {
    return copy(h, references, count, values, NULL, room);
}

/* Not FMI: a whole run without feedback in one call, for searches that make hundreds of them.
 * Each row of `in` is held for `span`, and its row of `out` is read at the end. */
FMI3_Export fmi3Status play(fmi3Instance h, size_t rows, double span,
                            const fmi3ValueReference inputs[], size_t n_inputs, const double *in,
                            size_t in_width, const fmi3ValueReference outputs[], size_t n_outputs,
                            double *out, size_t out_width) {
    for (size_t row = 0; row < rows; row++) {
        if (copy(h, inputs, n_inputs, in + row * in_width, NULL, in_width)) return fmi3Error;
        advance(h, span);
        if (copy(h, outputs, n_outputs, NULL, out + row * out_width, out_width)) return fmi3Error;
    }
    return fmi3OK;
}
