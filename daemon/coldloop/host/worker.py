"""The process that a plugin runs in. It contains faults; it is not a security sandbox."""

import contextlib
import faulthandler
import gc
import resource
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import coldloop
from coldloop import wire
from coldloop.child import Parent
from coldloop.claims import check_rationale, prepare_checks
from coldloop.control.proposals import Invalid, validate
from coldloop.host.loading import catalogue, make
from coldloop.host.messages import unpack_observation
from coldloop.host.sources import describe_error
from coldloop.host.spec import Spec

MAX_DETAILS_BYTES = 4 * 2**20
MAX_DETAILS_DEPTH = 16
_NESTING = (Mapping, list, tuple)


def main() -> None:
    parent = Parent()
    faulthandler.enable()
    job, spec = parent.receive()
    _limit_memory(spec.memory_mb)
    if job == "catalogue":
        parent.send({"rows": catalogue(spec)})
        return
    try:
        controller, hello = make(spec)
        lines: list[object] = getattr(controller, "check", list)() if job == "check" else []
    except Exception as error:
        status = error.exit_status if isinstance(error, coldloop.ColdloopError) else 2
        parent.send({"refused": describe_error(error), "status": status})
        return
    prepare_checks(spec.site)
    parent.send({"hello": asdict(hello), "lines": [str(line) for line in lines]})
    gc.freeze()  # A full collection would otherwise walk every import, inside some answer.
    while True:
        parent.send(_answer(controller, spec, unpack_observation(parent.receive(), spec.site)))


def _limit_memory(megabytes: int) -> None:
    if megabytes:
        # A lower limit that is already in force stays.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)
    # If the machine runs out all the same, the kernel should take the worker, not the daemon.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _answer(
    controller: coldloop.Controller, spec: Spec, observation: coldloop.Observation
) -> dict[str, Any]:
    try:
        proposal = validate(controller.decide(observation), spec.site)
        if proposal is None:
            return {"proposal": None, "doubts": ()}
        _check_details(proposal)
        doubts = check_rationale(proposal.rationale, spec.site, observation, proposal)
    except Invalid as error:
        return {"fault": ("invalid", str(error))}
    except coldloop.Unavailable as error:
        return {"fault": ("unavailable", f"is waiting: {error}")}
    except MemoryError:
        return {"fault": ("memory", f"ran out of memory (memory_mb = {spec.memory_mb})")}
    except Exception as error:
        return {"fault": ("raised", f"raised {describe_error(error)}")}
    return {
        "proposal": {name: getattr(proposal, name) for name in proposal.__slots__},
        "doubts": doubts,
    }


def _check_details(proposal: coldloop.Proposal) -> None:
    level: list[Any] = [proposal.details]
    for _ in range(MAX_DETAILS_DEPTH):
        if not level:
            break
        inner = (each.values() if isinstance(each, Mapping) else each for each in level)
        nested = (item for items in inner for item in items if isinstance(item, _NESTING))
        level = list({id(item): item for item in nested}.values())
    if level:
        raise Invalid(f"gave details that are nested more than {MAX_DETAILS_DEPTH} deep")
    try:
        packed = wire.pack(proposal.details)
        wire.unpack(packed)
    except (TypeError, ValueError, OverflowError) as error:
        raise Invalid(f"gave details that cannot be recorded: {error}") from None
    if len(packed) > MAX_DETAILS_BYTES:
        raise Invalid(f"gave details of {len(packed):,} bytes, over the limit of 4 MB")


if __name__ == "__main__":
    main()
