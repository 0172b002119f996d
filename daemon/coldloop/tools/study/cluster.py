"""Runs episodes on a Ray cluster."""

import contextlib
import logging
import os
import site
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from coldloop.errors import ColdloopError, InputError, missing_extra
from coldloop.tools.pool import Progress
from coldloop.tools.study.episode import Job, Outcome, play

Runner = Callable[[Sequence[Job], Progress], list[Outcome]]

_CONNECT_S = 5.0


@contextlib.contextmanager
def ray_cluster(address: str) -> Iterator[Runner]:
    """`address` is as Ray takes it: HOST:PORT, ray://HOST:PORT, auto, or local for a new one."""
    home = str(Path.home()) if address == "local" else None
    with _kept_local() if home else contextlib.nullcontext(), _joined(address, home) as run:
        yield run


@contextlib.contextmanager
def _kept_local() -> Iterator[None]:
    """Has a new Ray listen on loopback, and contact nobody.

    Even with its usage reports off, Ray asks the clouds' metadata addresses where it is running,
    unless its home folder holds a cluster file. So it is given a home that does.
    """
    with tempfile.TemporaryDirectory(prefix="coldloop-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # It means loopback only, on Linux too.
        }
        before = dict(os.environ)
        os.environ.update(settings)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def _play(job: Job, home: str | None) -> Outcome:
    if home is not None:
        os.environ["HOME"] = home  # For the FMU's cache, and for plugins.
    return play(job)


@contextlib.contextmanager
def _joined(address: str, home: str | None) -> Iterator[Runner]:
    try:
        import ray
    except ImportError as error:
        raise missing_extra("--ray", error, "ray") from None
    if address not in ("auto", "local"):
        _knock(address)
    try:
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ColdloopError(f"--ray {address}: {error}") from None

    def run(jobs: Sequence[Job], progress: Progress) -> list[Outcome]:
        task = ray.remote(_play)
        waiting = tasks = [task.remote(job, home) for job in jobs]
        try:
            while waiting:
                (done,), waiting = ray.wait(waiting)
                ray.get(done)
                progress(1 - len(waiting) / len(tasks))
            return ray.get(tasks)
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
