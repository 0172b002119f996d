"""The process that a plugin runs in. It contains faults; it is not a security sandbox."""

import contextlib
import faulthandler
import gc
import resource
from pathlib import Path
from typing import Any

import coldloop
from coldloop import wire
from coldloop.child import Parent
from coldloop.codes import FaultKind
from coldloop.control.proposals import Invalid, validate
from coldloop.errors import ColdloopError, InputError, Unavailable
from coldloop.explain.figures import check_rationale
from coldloop.host import learned
from coldloop.host.loading import catalogue, make
from coldloop.host.messages import (
    Answer,
    Faulted,
    Hello,
    Learned,
    ListControllers,
    Listed,
    Load,
    Proposed,
    Save,
    unpack_observation,
)
from coldloop.host.sources import describe_error
from coldloop.host.spec import Spec
from coldloop.text import plain

MAX_DETAILS_BYTES = 4 * 2**20
MAX_DETAILS_DEPTH = 16


def main() -> None:
    with Parent() as parent:
        faulthandler.enable()
        first: Load | ListControllers = parent.receive()
        spec = first.spec
        _limit_memory(spec.memory_mb)
        if isinstance(first, ListControllers):
            parent.send(Listed(catalogue(spec)))
            return
        controller, hello = _load(first)
        parent.send(hello)
        gc.freeze()  # A full collection would otherwise walk every import, inside some answer.
        for request in parent:
            if isinstance(request, Save):
                parent.send(_save(controller, spec))
            else:
                parent.send(_answer(controller, spec, unpack_observation(request, spec.site)))


def _limit_memory(megabytes: int) -> None:
    if megabytes:
        # A lower limit that is already in force stays.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)
    # If the machine runs out all the same, the kernel should take the worker, not the daemon.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _load(request: Load) -> tuple[coldloop.Controller, Hello]:
    """An InputError is the config's or the plugin's fault. Any other may pass."""
    try:
        controller, hello = make(request.spec)
        if hello.saves and request.learned is not None:
            try:
                hello.restored = learned.restore(controller, request.spec, request.learned)
            except learned.Misfit as misfit:
                hello.not_restored = str(misfit)
            except Exception as error:
                controller, hello = make(request.spec)  # The first may be half restored.
                hello.not_restored = f"was refused: {describe_error(error)}"
        if request.check:
            hello.lines = [plain(str(line)) for line in getattr(controller, "check", list)()]
    except ColdloopError:
        raise
    except OSError as error:
        raise ColdloopError(describe_error(error)) from None
    except Exception as error:
        raise InputError(describe_error(error)) from None
    return controller, hello


def _save(controller: coldloop.Controller, spec: Spec) -> Learned:
    try:
        return Learned(learned.dump(controller, spec))
    except Exception as error:
        return Learned(b"", plain(describe_error(error)))


def _answer(
    controller: coldloop.Controller, spec: Spec, observation: coldloop.Observation
) -> Answer | Faulted:
    try:
        proposal = validate(controller.decide(observation), spec.site)
        if proposal is None:
            return Answer(None)
        doubts = check_rationale(proposal.rationale, spec.site, observation, proposal)
        return Answer(proposed(proposal), tuple(doubts))
    except Invalid as error:
        kind, text = FaultKind.INVALID, str(error)
    except Unavailable as error:
        kind, text = FaultKind.UNAVAILABLE, f"is waiting: {error}"
    except MemoryError:
        kind, text = FaultKind.MEMORY, f"ran out of memory (memory_mb = {spec.memory_mb})"
    except Exception as error:
        kind, text = FaultKind.RAISED, f"raised {describe_error(error)}"
    return Faulted(kind, plain(text))


def proposed(proposal: coldloop.Proposal) -> Any:
    fields = {name: getattr(proposal, name) for name in Proposed.__struct_fields__}
    try:
        fields["details"] = wire.plain_data(proposal.details, MAX_DETAILS_DEPTH)
        size = len(wire.pack(fields["details"]))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Invalid(f"gave details that cannot be recorded: {error}") from None
    if size > MAX_DETAILS_BYTES:
        raise Invalid(f"gave details of {size:,} bytes, over the limit of 4 MB")
    return Proposed(**fields)


if __name__ == "__main__":
    main()
