"""From a site's config to a student: rounds of gathering and tuning, then a check and a score.

The teacher always says where to be. In the first round it takes turns with the baseline to drive:
a student that saw only its teacher's runs would learn to stay where it is. In each later round the
last student drives, to learn to mend its own mistakes. A step that is finished is on disk, and is
not done again.
"""

import asyncio
import contextlib
import json
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from coldloop import InputError
from coldloop.config.host import ControllerSettings
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.control.record import BASELINE
from coldloop.model import Hall, Origin, hall_of
from coldloop.service import checkup
from coldloop.study import Plan, Study, evaluate
from coldloop.text import plain
from coldloop_plugins.fmu.settings import TwinSettings
from coldloop_plugins.llm import examples, lesson
from coldloop_plugins.llm.options import LlmOptions
from coldloop_plugins.llm.prompt import Prompt
from coldloop_plugins.llm.terms import Frame
from coldloop_plugins.llm.training import dataset, finetune, merged, serving
from coldloop_plugins.llm.training.harvest import Harvest
from coldloop_plugins.llm.training.presets import PRESETS
from coldloop_plugins.llm.training.samples import EXAMPLES
from coldloop_plugins.llm.training.serving import MODEL, TABLE

STUDENT, COURSE = "student", "course.json"
VERSION = 1
#: Under `[controllers.student]`, unless the config says otherwise. The paper's checks on direction
#: are off, since a teacher that keeps a reserve cools a hall that is already cool.
_TABLE = {"use": "llm", "form": "fine", "group_size": 1, "direction_checks": False}
#: The options with which a teacher asks for where it means to be, and not for its next step.
_TEACHING = {"predictive": {"paced": False}}
#: For each preset: the threads that serve it, and the most samples that a round gathers.
_SIZES = {"tiny": (1, 100_000), "small": (2, 2000)}
#: Jobs and weather change so many times faster while gathering, to meet more of them.
_SPEED = 3.0
_EVERY_S = 60.0
_SEEDS_PER_ROUND = 10_000


@dataclass(frozen=True, kw_only=True)
class Course:
    """All that must stay the same for a run to resume."""

    teacher: str = "predictive"
    preset: str = "tiny"
    #: Of the first round. Later ones have a third as many.
    episodes: int = 60
    duration_s: float = 7200.0
    #: For each round, in place of the preset's epochs.
    steps: int | None = None
    seed: int = 0


class Distiller:
    def __init__(
        self,
        settings: Settings,
        course: Course,
        out: Path,
        program: str,
        tell: Callable[[str], None],
    ) -> None:
        if course.preset not in _SIZES:
            raise InputError(f"--preset {course.preset} will not do. Write {' or '.join(_SIZES)}.")
        self._settings = _for_lessons(settings)
        self._course, self._out, self._tell = course, out.absolute(), tell
        self._program, (self._threads, self._samples) = serving.find(program), _SIZES[course.preset]
        own = settings.controller_table(STUDENT).model_dump(exclude_unset=True)
        self._table: dict[str, Any] = _TABLE | _scale(hall_of(settings)) | own
        self._table |= {"tuned": True, "model": serving.ALIAS}
        extra = parse_table(ControllerSettings, self._table).model_extra or {}
        self._options = parse_table(LlmOptions, extra, f"controllers.{STUDENT}")

    def begin(self, resume: bool) -> None:
        settings, options, path = self._settings, self._options, self._out / COURSE
        frame = Frame.of(settings.layout, settings.limits, settings.objective, options)
        wanted = {"version": VERSION, **asdict(self._course), "group_size": options.group_size}
        wanted |= lesson.of(options.form, frame, Prompt(options.prompt_file).digest)
        wanted["the model"] = hall_of(settings).fingerprint
        self._out.mkdir(parents=True, exist_ok=True)
        # A run that failed before it had gathered anything binds nobody.
        if all(each == path for each in self._out.iterdir()):
            path.write_text(json.dumps(wanted, indent=2) + "\n", encoding="utf-8")
            return
        if not path.exists():
            raise InputError(f"--out {self._out} is not empty. Name a new folder.")
        if not resume:
            raise InputError(f"--out {self._out} holds a run. Add --resume, or name a new folder.")
        try:
            began = dict(json.loads(path.read_text(encoding="utf-8")))
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged. Name a new --out.") from None
        if changed := [name for name, value in wanted.items() if began.get(name) != value]:
            raise InputError(
                f"The run in {self._out} began with another {' and '.join(changed)}. Resume it "
                "with the same config and options, or name a new --out."
            )

    def teach(self, rounds: int) -> None:
        """Leaves the last round's model, and the record of what it learned, in the folder."""
        preset = PRESETS[self._course.preset]
        for number in range(1, rounds + 1):
            if not self._path("data", number).exists():
                self._gather(number, f"Round {number} of {rounds}")
            tuned, file = self._path("model", number), self._path("model", number, ".gguf")
            if not (tuned / lesson.REPORT).exists():
                self._tell(f"Round {number} of {rounds}: tuning.")
                later = replace(preset, learning_rate=preset.learning_rate / 2)
                run = finetune.Run(
                    preset=replace(later, epochs=preset.epochs / number) if number > 1 else preset,
                    data=[self._path("data", each) for each in range(number, 0, -1)],
                    out=tuned,
                    steps=self._course.steps,
                    start_from=self._path("model", number - 1) if number > 1 else None,
                    resume=True,
                    seed=self._course.seed + number,
                )
                finetune.finetune(run)
            if not file.exists():
                merged.write(tuned, preset, file)
        shutil.copy(file, self._out / MODEL)
        shutil.copy(tuned / lesson.REPORT, self._out)

    def table(self, port: int) -> dict[str, Any]:
        """What `[controllers.student]` must say."""
        shown = examples.load(self._path("data", 1) / EXAMPLES, frozenset())
        where = {"base_url": serving.url(port), "model_file": str(self._out)}
        # Coldloop's own reserve would take much of a saving, and takes little from tracking.
        trusted = shown.keeps_reserve and self._settings.objective.kind == "energy"
        return {"keeps_reserve": trusted} | self._table | where

    def write_table(self, port: int) -> str:
        text = f"# Serve it: {plain(shlex.join(self.command(port)))}\n"
        text += tomli_w.dumps({"controllers": {STUDENT: self.table(port)}})
        (self._out / TABLE).write_text(text, encoding="utf-8")
        return text

    def command(self, port: int) -> list[str]:
        return serving.command(self._program, self._out / MODEL, port, self._threads)

    @contextlib.contextmanager
    def served(self, port: int, number: int | None = None) -> Iterator[Settings]:
        """The config, with the last student, or that of one round, as a controller.

        A round's student only drives for the next, and is asked seldom, to save time.
        """
        model, table = self._out / MODEL, self.table(port)
        if number is not None:
            model = self._path("model", number, ".gguf")
            table |= {"model_file": str(self._path("model", number)), "period_s": _EVERY_S}
        student = {STUDENT: parse_table(ControllerSettings, table)}
        with serving.served(self._program, model, port, self._threads):
            yield self._settings.model_copy(
                update={"controllers": self._settings.controllers | student}
            )

    def check(self, settings: Settings) -> None:
        async def report() -> None:
            async for line in checkup.check(settings, STUDENT):
                self._tell(line)

        asyncio.run(report())

    def score(self, settings: Settings, episodes: int) -> dict[str, Any]:
        self._tell(f"Scoring on {episodes} episodes that it has not seen.")
        plan = Plan(duration_s=self._course.duration_s, episodes=episodes)
        study = evaluate(settings, ["fixed", self._course.teacher, STUDENT], plan, jobs=1)
        for warning in study.warnings:
            self._tell(warning)
        return compared(study, self._course.teacher, STUDENT)

    def _gather(self, number: int, title: str) -> None:
        course, first = self._course, number == 1
        count = course.episodes if first else max(course.episodes // 3, 2)
        seed = (course.seed * 100 + number) * _SEEDS_PER_ROUND
        harvest = Harvest(self._options, course.teacher, self._samples, _EVERY_S, seed)
        drivers = [course.teacher, BASELINE] if first else [STUDENT]
        done = iter(range(1, count + 1))
        self._tell(f"{title}: gathering, with {' or '.join(drivers)} in charge.")
        with contextlib.ExitStack() as stack:
            settings = self._settings
            if not first:
                settings = stack.enter_context(self.served(serving.free_port(), number - 1))
            table = settings.controller_table(course.teacher).model_dump(exclude_unset=True)
            table |= _TEACHING.get(table.get("use", course.teacher), {})
            tables = settings.controllers | {course.teacher: parse_table(ControllerSettings, table)}
            workload = settings.workload.model_copy(update={"speed": _SPEED})
            dataset.run_twin(
                settings.model_copy(update={"workload": workload, "controllers": tables}),
                harvest,
                course.teacher,
                drivers,
                range(seed, seed + count),
                course.duration_s,
                lambda: self._tell(f"Episode {next(done)} of {count}."),
                hosted=not isinstance(settings.plant, TwinSettings),
            )
        partial = self._path("data", number, ".partial")
        partial.mkdir(exist_ok=True)
        dataset.write(harvest, partial)
        partial.replace(self._path("data", number))

    def _path(self, kind: str, number: int, suffix: str = "") -> Path:
        return self._out / f"{kind}-{number}{suffix}"


def _for_lessons(settings: Settings) -> Settings:
    """On generated workloads, so that the config's own file stays fair to evaluate on."""
    settings = settings.simulated()
    plant, workload = settings.plant, settings.workload.model_copy(update={"path": None})
    if isinstance(plant, TwinSettings):
        plant = plant.model_copy(update={"engine": "direct"})
    return settings.model_copy(update={"plant": plant, "workload": workload})


def _scale(hall: Hall) -> dict[str, Any]:
    if hall.origin is Origin.FRONTIER:
        return {}
    most_w = (1.2 * hall.site.mean_by_cdu(hall.full_load_w)).round().tolist()
    return {"most_load_w": most_w if len(set(most_w)) > 1 else most_w[0]}


def compared(study: Study, teacher: str, student: str) -> dict[str, Any]:
    """The share of the teacher's gain over `fixed`, in what the objective is about."""
    results = {"fixed": study["fixed"], "teacher": study[teacher], "student": study[student]}
    start, end, reached = (result[study.aim] for result in results.values())
    peaks_k = {name: float(result.by_episode("peak_k").max()) for name, result in results.items()}
    return {
        "metric": study.aim,
        **{name: {"mean": r[study.aim], "peak_k": peaks_k[name]} for name, r in results.items()},
        "share_of_gain": (reached - start) / (end - start) if end != start else None,
    }
