"""An FMI 2 model that echoes its inputs, and goes wrong on request at 3 s."""

import os
import signal
import time
from pathlib import Path

from pythonfmu import Boolean, Fmi2Causality, Fmi2Slave, Fmi2Variability, Integer, Real

CRASH, HANG, REFUSE, DAWDLE, DIVERGE = range(1, 6)


class Awkward(Fmi2Slave):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.fault, self.load, self.setpoint, self.outlet = 0, 0.0, 0.0, 30.0
        self.clock, self.longest, self.steps, self.wet = 0.0, 0.0, 0, True
        fixed, discrete = Fmi2Variability.fixed, Fmi2Variability.discrete
        output = Fmi2Causality.output
        for variable in (
            Integer("fault", causality=Fmi2Causality.parameter, variability=fixed),
            Real("load", causality=Fmi2Causality.input),
            Real("setpoint", causality=Fmi2Causality.input),
            *(Real(name, causality=output) for name in ("outlet", "clock", "longest")),
            Integer("steps", causality=output, variability=discrete),
            Boolean("wet", causality=output, variability=discrete),
        ):
            self.register_variable(variable)

    def do_step(self, current_time, step_size):
        Path("litter.log").touch()
        if current_time == 3:
            if self.fault == CRASH:
                print("solver overflow")
                os.kill(os.getpid(), signal.SIGSEGV)
            while self.fault == HANG or (self.fault == DAWDLE and not self._released()):
                time.sleep(0.01)
            if self.fault == REFUSE:
                return False
        diverged = self.fault == DIVERGE and current_time >= 3
        self.outlet = float("inf") if diverged else self.setpoint + self.load / 10
        self.clock, self.longest = current_time + step_size, max(self.longest, step_size)
        self.steps += 1
        return True

    def terminate(self):
        Path(os.environ["AWKWARD_FOLDER"], "terminated").touch()

    def _released(self):
        return Path(os.environ["AWKWARD_FOLDER"], "released").exists()
