"""Long jobs on this machine's cores.

The pool is loky's, since the standard one would run again any script that calls it unguarded.
"""

import os
import signal
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, wait
from pathlib import Path
from typing import TypeVar

import numpy as np

from coldloop.child import die_with
from coldloop.errors import ColdloopError

J = TypeVar("J")
R = TypeVar("R")
Progress = Callable[[float], None]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def on_cores(
    work: Callable[[J, Progress], R],
    jobs: Sequence[J],
    progress: Progress,
    cores: int | None = None,
) -> list[R]:
    """Each job's result, in order. The first failure ends them all."""
    from loky import ProcessPoolExecutor

    count = min(cores or len(os.sched_getaffinity(0)), len(jobs))
    # A process that is killed in mid-job cannot remove the FMU that it unpacked.
    with tempfile.TemporaryDirectory(prefix="coldloop-", ignore_cleanup_errors=True) as scratch:
        path, env = Path(scratch, "progress"), _ONE_THREAD | {"TMPDIR": scratch}
        done = np.memmap(path, float, "w+", shape=len(jobs))
        pool = ProcessPoolExecutor(count, initializer=_begin, initargs=(os.getpid(),), env=env)
        try:
            futures = [pool.submit(_run, work, job, path, n) for n, job in enumerate(jobs)]
            waiting = set(futures)
            while waiting:
                ended, waiting = wait(waiting, 0.2, FIRST_EXCEPTION)
                for future in ended:
                    future.result()
                progress(float(done.mean()))
            return [future.result() for future in futures]
        except BrokenExecutor:
            raise ColdloopError("A process died in mid-job, perhaps for want of memory.") from None
        finally:
            pool.shutdown(kill_workers=True)


def _begin(parent: int) -> None:
    die_with(parent)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the parent, which ends us.
    os.dup2(2, 1)  # What a plugin prints must not get into a command's JSON.


def _run(work: Callable[[J, Progress], R], job: J, path: Path, place: int) -> R:
    done = np.memmap(path, float, "r+")
    result = work(job, lambda share: done.put(place, share))
    done[place] = 1.0
    return result
