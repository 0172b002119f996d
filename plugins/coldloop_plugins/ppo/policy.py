"""Loads a policy file, holds it to the contract and the site, and runs it."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import coldloop
from coldloop import InputError
from coldloop_plugins.ppo.contract import (
    BRANCH,
    CABINET_OUTPUTS,
    CDU,
    FORMAT_VERSION,
    INPUTS,
    META_OUTPUTS,
    METADATA_KEY,
    Metadata,
    Tensors,
)

MAX_BYTES = 256_000_000
SHIPPED = {
    name: Path(__file__).parent / "policies" / f"{name}.onnx"
    for name in ("tuned", "tuned-energy", "paper")
}
_REMAKE = "Make one with `coldloop train`, or see the contract in docs/ppo.md."


class Policy:
    """The meta and cabinet policies of one file. Each takes any number of halls and CDUs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._session = _open(path)
        self.metadata = self._read_metadata()
        self._shapes = {tensor.name: tensor.shape for tensor in self._session.get_inputs()}
        self._check_inputs()
        offered = {tensor.name for tensor in self._session.get_outputs()}
        if missing := sorted({*META_OUTPUTS, *CABINET_OUTPUTS} - offered):
            raise InputError(f"{path} lacks the output {', '.join(missing)}. {_REMAKE}")

    def meta(self, inputs: Tensors) -> Tensors:
        """A goal for each CDU, and the tower's setpoint."""
        return self._run(META_OUTPUTS, inputs)

    def cabinet(self, inputs: Tensors) -> Tensors:
        """Each CDU's supply, pressure and valves, for the goals in `inputs`."""
        return self._run(CABINET_OUTPUTS, inputs)

    def check_fits(self, site: coldloop.Site) -> None:
        sensors = {INPUTS[name].sensor or "" for name in self._shapes} - {""}
        lacking = [f"plant.read.{name}" for name in sorted(sensors - site.sensors)]
        lacking += [f"plant.write.{a}" for a in self.metadata.actuators if a not in site.actuators]
        if lacking:
            raise InputError(
                f"{self.path} needs {' and '.join(lacking)}, which the site lacks. "
                "Map what is missing, or choose another controller."
            )
        counts = set(site.branch_counts.tolist())
        for name, shape in self._shapes.items():
            if len(shape) == BRANCH and isinstance(shape[-1], int) and counts != {shape[-1]}:
                other = int(np.argmax(site.branch_counts != shape[-1]))
                raise InputError(
                    f"{self.path} takes {name} for {shape[-1]} branches a CDU, but CDU "
                    f"{site.cdus[other]} has {site.branch_counts[other]}. "
                    'Use policy = "tuned", which serves any number.'
                )
        branched = any(len(shape) == BRANCH for shape in self._shapes.values())
        if len(counts) > 1 and branched and "branch_present" not in self._shapes:
            raise InputError(
                f"{self.path} has no branch_present input, so it cannot serve CDUs with different "
                'numbers of branches. Use policy = "tuned", which can.'
            )

    def _read_metadata(self) -> Metadata:
        text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "")
        try:
            values = json.loads(text)
            version = values["format_version"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(
                f"{self.path} has no `{METADATA_KEY}` metadata with a format_version, so it is not "
                f"a Coldloop policy. {_REMAKE}"
            ) from None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format_version {str(version)[:20]}, and this Coldloop reads "
                f"{FORMAT_VERSION}. Upgrade Coldloop, or train the policy again."
            )
        return coldloop.parse_table(Metadata, values, f"{self.path}: metadata")

    def _check_inputs(self) -> None:
        for tensor in self._session.get_inputs():
            name, shape = tensor.name, tensor.shape
            if name not in INPUTS:
                raise InputError(
                    f"{self.path} asks for an input named {name[:60]!r}. "
                    f"The inputs on offer are {', '.join(INPUTS)}."
                )
            if (unit := self.metadata.inputs.get(name)) != INPUTS[name].unit:
                raise InputError(
                    f"{self.path}: the metadata gives {name} the unit {unit!r}, but it comes in "
                    f"{INPUTS[name].unit!r}. Put the scaling in the graph."
                )
            fixed = any(isinstance(size, int) for size in shape[:CDU])
            if tensor.type != "tensor(float)" or len(shape) != INPUTS[name].rank or fixed:
                axes = ", ".join(["halls", "cdus", "branches"][: INPUTS[name].rank])
                raise InputError(
                    f"{self.path} takes {name} as {tensor.type} {shape}. Export it as float32 "
                    f"[{axes}], with halls and CDUs as dynamic axes."
                )
        if unused := sorted(set(self.metadata.inputs) - set(self._shapes)):
            raise InputError(
                f"{self.path}: the metadata lists {unused[0][:60]!r}, which the graph does not "
                "take. List the graph's inputs and no others."
            )

    def _run(self, names: Iterable[str], inputs: Tensors) -> Tensors:
        wanted = list(names)
        try:
            answers = self._session.run(wanted, {name: inputs[name] for name in self._shapes})
        except Exception as error:  # onnxruntime's errors have no other base in common.
            raise InputError(f"{self.path} fails to run: {error} {_REMAKE}") from None
        return dict(zip(wanted, answers, strict=True))


def _open(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    if not path.is_file():
        raise InputError(
            f"There is no policy file at {path.absolute()}. "
            f"Give the path of an .onnx file, or one of {', '.join(SHIPPED)}."
        )
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Is it the policy?")
    options = onnxruntime.SessionOptions()
    # Its thread pool spins between calls, which costs far more than these small networks do.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # As in `_run`.
        raise InputError(
            f"{path} is corrupt, or not an ONNX file ({str(error)[:200]}). {_REMAKE}"
        ) from None
