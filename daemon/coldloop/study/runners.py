"""Runs episodes on this machine's cores."""

import asyncio
import contextlib
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from coldloop.child import Child, Gone
from coldloop.errors import ColdloopError, InputError
from coldloop.study.episode import Job, Outcome

#: Told a job's place in the list, and the share of it that is done.
Progress = Callable[[int, float], None]
Runner = Callable[[Sequence[Job], Progress], list[Outcome]]


@contextlib.contextmanager
def local_cores(count: int | None) -> Iterator[Runner]:
    cores = count or len(os.sched_getaffinity(0))
    # A process that is killed in mid-episode cannot remove the FMU that it unpacked.
    with tempfile.TemporaryDirectory(prefix="coldloop-", ignore_cleanup_errors=True) as scratch:
        env = os.environ | {"TMPDIR": scratch}
        yield lambda jobs, progress: asyncio.run(_on_cores(jobs, progress, cores, env))


async def _on_cores(
    jobs: Sequence[Job], progress: Progress, cores: int, env: dict[str, str]
) -> list[Outcome]:
    waiting = iter(enumerate(jobs))
    outcomes: dict[int, Outcome] = {}

    async def work() -> None:
        child = Child("coldloop.study.worker", env=env)
        try:
            for place, job in waiting:
                outcomes[place] = await _ask(child, job, partial(progress, place))
        finally:
            await child.close()

    # The first failure ends `asyncio.run`, which cancels the other cores' work.
    await asyncio.gather(*(work() for _ in range(min(cores, len(jobs)))))
    return [outcomes[place] for place in range(len(jobs))]


async def _ask(child: Child, job: Job, progress: Callable[[float], None]) -> Outcome:
    child.send(job)
    try:
        while "progress" in (message := await child.receive(math.inf) or {"progress": 0.0}):
            progress(message["progress"])
    except Gone as gone:
        raise ColdloopError(
            f"The process that ran {job.controller}'s episode {gone}. {child.take_output()}"
        ) from None
    if "error" in message:
        bad_input = message["exit_status"] == InputError.exit_status
        raise (InputError if bad_input else ColdloopError)(message["error"])
    progress(1.0)
    outcome: Outcome = message["outcome"]
    return outcome
