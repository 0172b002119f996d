"""The least that a tick with `ppo` could cost: raw bytes to a worker and back, and an ONNX call."""

import multiprocessing
import os
import time
from multiprocessing.connection import Connection

import numpy as np

from coldloop_plugins.ppo.contract import INPUTS
from coldloop_plugins.ppo.policy import SHIPPED, Policy

_TYPICAL = {"K": 303.0, "W": 4e4, "kPa": 30.0, "K/s": 0.0, "1": 1.0}


def _serve(pipe: Connection, cdus: int) -> None:
    os.setsid()  # As a real worker does, so that the scheduler treats the two alike.
    policy, shape = Policy(SHIPPED["tuned"]), (1, cdus, 3)
    inputs = {
        name: np.full(shape[: INPUTS[name].rank], _TYPICAL[unit], np.float32)
        for name, unit in policy.metadata.inputs.items()
    }
    pipe.send_bytes(b"".join(tensor.tobytes() for tensor in inputs.values()))
    while pipe.recv_bytes():
        pipe.send_bytes(b"".join(tensor.tobytes() for tensor in policy.cabinet(inputs).values()))


class Floor:
    def __init__(self, cdus: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._worker = context.Process(target=_serve, args=(theirs, cdus), daemon=True)
        self._worker.start()
        theirs.close()
        self._request = self._pipe.recv_bytes()

    def measure_ms(self) -> float:
        began_s = time.perf_counter()
        self._pipe.send_bytes(self._request)
        self._pipe.recv_bytes()
        return (time.perf_counter() - began_s) * 1000

    def close(self) -> None:
        self._pipe.send_bytes(b"")
        self._worker.join()
