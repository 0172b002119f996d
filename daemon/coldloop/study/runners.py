"""Where episodes run: on this machine's cores, or on a Ray cluster. The results are the same."""

import asyncio
import contextlib
import logging
import math
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from urllib.parse import urlsplit

from coldloop.child import Child, Gone
from coldloop.errors import ColdloopError, InputError
from coldloop.study.episode import Job, Outcome, play

#: Told a job's place in the list, and the share of it that is done.
Progress = Callable[[int, float], None]
Runner = Callable[[Sequence[Job], Progress], list[Outcome]]

_CONNECT_S = 5.0


@contextlib.contextmanager
def local_cores(count: int | None) -> Iterator[Runner]:
    cores = count or len(os.sched_getaffinity(0))
    yield lambda jobs, progress: asyncio.run(_on_cores(jobs, progress, cores))


async def _on_cores(jobs: Sequence[Job], progress: Progress, cores: int) -> list[Outcome]:
    waiting = iter(enumerate(jobs))
    outcomes: dict[int, Outcome] = {}

    async def work() -> None:
        child = Child("coldloop.study.worker")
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


@contextlib.contextmanager
def ray_cluster(address: str) -> Iterator[Runner]:
    """`address` is as Ray takes it: HOST:PORT, ray://HOST:PORT, auto, or local for a new one."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray. Run: pip install 'coldloop[ray]'") from None
    if address not in ("auto", "local"):
        _knock(address)
    try:
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ColdloopError(f"--ray {address}: {error}") from None

    def run(jobs: Sequence[Job], progress: Progress) -> list[Outcome]:
        task = ray.remote(play)
        places = {task.remote(job): place for place, job in enumerate(jobs)}
        waiting = list(places)
        try:
            while waiting:
                (done,), waiting = ray.wait(waiting)
                ray.get(done)
                progress(places[done], 1.0)
            return ray.get(list(places))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, ColdloopError):
                raise cause from None
            raise ColdloopError(
                f"An episode failed on Ray: {cause or error}\n"
                "Every node needs this version of Coldloop, and the config's files at their paths."
            ) from None

    try:
        yield run
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself tries a dead address for many minutes."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if not url.hostname or not url.port:
            raise ValueError
        socket.create_connection((url.hostname, url.port), _CONNECT_S).close()
    except ValueError:
        raise InputError(f"--ray {address[:80]}: write HOST:PORT, auto or local.") from None
    except OSError as error:
        raise ColdloopError(
            f"--ray {address}: nothing answers there ({error.strerror or error}). "
            "Start a cluster with `ray start --head`, or write --ray local."
        ) from None
