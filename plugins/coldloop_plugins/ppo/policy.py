"""Loads a policy file, holds it to the contract and the site, and runs it."""

import glob
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import coldloop
from coldloop import InputError
from coldloop.model import Hall, Origin
from coldloop.text import plain
from coldloop_plugins.ppo.contract import (
    BRANCH,
    CABINET_OUTPUTS,
    CDU,
    FORMAT_VERSION,
    INPUTS,
    META_OUTPUTS,
    METADATA_KEY,
    Metadata,
    Size,
    Tensors,
)

MAX_BYTES = 256_000_000
SHIPPED = {
    name: Path(__file__).parent / "policies" / f"{name}.onnx"
    for name in ("tuned", "tuned-energy", "paper")
}
#: So many times beyond the pressures and loads of its training, a hall is another hall.
_LEEWAY = 1.5
_REMAKE = "Make one with `coldloop train`, or see the contract in docs/ppo.md."


class Policy:
    """The meta and cabinet policies of one file. Each takes any number of halls and CDUs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._session = _open(path)
        #: With the file of weights that torch writes beside a graph, if there is one.
        self.files = (path, *path.parent.glob(f"{glob.escape(path.stem)}*.data"))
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
                "Map what is missing, make a policy for this hall with `coldloop train`, or "
                "choose another controller."
            )
        if self._shapes.keys() & Size.model_fields.keys() or self.metadata.cdus:
            for name in (cdu for cdu in site.cdus if cdu not in self.metadata.cdus):
                raise InputError(
                    f"{self.path} was made for a hall that has no CDU {name}. "
                    "Make a policy for this one with `coldloop train`."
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

    def misgivings(
        self,
        model: Hall,
        limits: coldloop.Limits,
        objective: coldloop.Objective,
        most_load_w: float = 0.0,
    ) -> str:
        """How the site differs from the hall that it was trained on. Empty if it does not."""
        hall, (least_kpa, most_kpa) = self.metadata.hall, limits.dp_kpa
        site, found = model.site, []
        # Frontier's model is what a config gets that says nothing of its hall.
        described = model.origin is not Origin.FRONTIER
        if described:
            most_load_w = max(most_load_w, site.sum_by_cdu(model.full_load_w).max())
        if objective.chip_ceiling_k and "chip_temperature_k" not in self._shapes:
            found += ["it does not watch the chips"] * ("chip_temperature" in site.sensors)
        if hall is not None:
            if described and model.rejection != hall.rejection:
                found.append(f'it knows model.rejection = "{plain(hall.rejection, 20)}"')
            if ("chiller_power" in site.sensors or model.has_chiller) and not hall.chiller:
                found.append("it knows no chiller")
            if most_kpa > _LEEWAY * hall.dp_kpa[1] or least_kpa < hall.dp_kpa[0] / _LEEWAY:
                found.append("it knows pressures of {:g} to {:g} kPa".format(*hall.dp_kpa))
            if most_load_w > _LEEWAY * hall.cdu_load_w:
                found.append(f"it knows loads of up to {hall.cdu_load_w / 1e3:,.0f} kW a CDU")
        if not found:
            return ""
        return (
            f"The policy {self.path.name} was not made for this hall: {', and '.join(found)}. "
            "Make one with `coldloop train` and this config, or choose another controller."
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
        # By its path, so that weights in a file beside it are found.
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # As in `_run`.
        if "external" in str(error).lower():
            raise InputError(
                f"{path} keeps its weights in another file, which cannot be read "
                f"({str(error)[-200:]}). Copy that file too, into the same folder."
            ) from None
        raise InputError(
            f"{path} is corrupt, or not an ONNX file ({str(error)[:200]}). {_REMAKE}"
        ) from None
