"""Trains a LoRA adapter on a dataset, and writes it in PEFT's standard form."""

import hashlib
import importlib.util
import json
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from coldloop.errors import InputError
from coldloop.text import plain
from coldloop_plugins.llm import lesson
from coldloop_plugins.llm.lesson import REPORT
from coldloop_plugins.llm.training import held_out, samples, tiny
from coldloop_plugins.llm.training.presets import Preset
from coldloop_plugins.llm.training.tokens import collate, reply_loss, tokenise

_CHECKPOINTS = "checkpoints"
_SAVE_EVERY_S = 60.0
_PROGRESS_LINES = 40


@dataclass(frozen=True, kw_only=True)
class Run:
    preset: Preset
    data: Sequence[Path]
    out: Path
    #: In place of the preset's epochs.
    steps: int | None = None
    start_from: Path | None = None
    resume: bool = False
    held_out: int = 32
    seed: int = 0


class _Trainer(transformers.Trainer):
    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
        # A checkpointed layer keeps no cache, so it cannot share a prefix. `tiny` has none.
        shares = isinstance(model, peft.PeftModel) and not self.args.activation_checkpointing
        return reply_loss(model, inputs, share_prefix=shares)


class _Progress(transformers.TrainerCallback):
    """Plain lines, which read as well in a log as on a terminal. Saves by the clock."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._began_s = self._saved_s = time.monotonic()
        self._first = state.global_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._first + 1 == state.global_step or time.monotonic() > self._saved_s + _SAVE_EVERY_S:
            control.should_save, self._saved_s = True, time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" in logs:
            pace_s = (time.monotonic() - self._began_s) / (state.global_step - self._first)
            left_min = pace_s * (state.max_steps - state.global_step) / 60
            print(
                f"Step {state.global_step} of {state.max_steps}: loss {logs['loss']:.3f}, "
                f"{left_min:.0f} min left.",
                file=sys.stderr,
            )


def finetune(run: Run) -> dict[str, Any]:
    """Returns the report, which is also written beside the adapter."""
    train = samples.read(run.data, samples.TRAIN)
    unseen = samples.read(run.data, samples.HELD_OUT)[: run.held_out]
    if not train:
        raise InputError(f"{run.data[0] / samples.TRAIN} is empty. Run `coldloop dataset` again.")
    recipe, learned = _recipe(run, train), _learned(train)
    checkpoint = _checkpoint(run, recipe)
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    transformers.set_seed(run.seed)
    on_gpu = run.preset.large and torch.cuda.is_available()
    if on_gpu and importlib.util.find_spec("bitsandbytes") is None:
        raise InputError("This preset's paged AdamW needs bitsandbytes: pip install bitsandbytes")
    model, tokenizer = _load(run, on_gpu) if run.preset.model else _tiny(run, train)
    trainer = _Trainer(
        model=model,
        args=_arguments(run, on_gpu),
        train_dataset=[tokenise(tokenizer, sample) for sample in train],
        data_collator=collate,
        callbacks=[_Progress()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    # The loss is a mean for each batch, which the trainer must then average over a step.
    trainer.model_accepts_loss_kwargs = False
    (run.out / _CHECKPOINTS / REPORT).write_text(json.dumps(recipe), encoding="utf-8")
    trainer.train(resume_from_checkpoint=checkpoint)
    if run.preset.model:
        model.save_pretrained(run.out, save_embedding_layers=False)  # Or it asks the hub.
    else:
        model.save_pretrained(run.out)
        tokenizer.save_pretrained(run.out)
    report = {
        "version": 1,
        **recipe,
        "learned": learned,
        "samples": len(train),
        "steps": trainer.state.global_step,
        "held_out": held_out.report(model, tokenizer, unseen),
    }
    (run.out / REPORT).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    shutil.rmtree(run.out / _CHECKPOINTS)
    return report


def _learned(train: list[samples.Sample]) -> list[dict[str, Any]]:
    """Each config that the samples were made under."""
    made = dict.fromkeys((each.facts.form, each.facts.frame, each.facts.prompt) for each in train)
    return [lesson.of(*each) for each in made]


def _recipe(run: Run, train: list[samples.Sample]) -> dict[str, Any]:
    """All that must stay the same for a run to resume, as it reads back from JSON."""
    digest = hashlib.sha256()
    for sample in train:
        digest.update(json.dumps(sample.messages).encode())
    return {
        "preset": asdict(run.preset) | {"modules": list(run.preset.modules)},
        "form": train[0].facts.form,
        "data_sha256": digest.hexdigest(),
        "max_steps": run.steps,
        "start_from": run.start_from and str(run.start_from),
        "seed": run.seed,
    }


def _checkpoint(run: Run, recipe: dict[str, Any]) -> str | None:
    """The last whole one, if the run is to resume."""
    folder = run.out / _CHECKPOINTS
    # The trainer writes this file last.
    states = folder.glob("checkpoint-*/trainer_state.json")
    last = max(states, key=lambda path: int(path.parent.name.rpartition("-")[2]), default=None)
    if last is None:
        if (run.out / REPORT).exists() or (run.out / "adapter_config.json").exists():
            raise InputError(
                f"--out {run.out} holds a finished adapter. Name another folder and, to build on "
                f"this adapter, add --start-from {run.out}."
            )
        return None
    if not run.resume:
        raise InputError(f"--out {run.out} holds a run that was stopped. Add --resume to go on.")
    began = json.loads((folder / REPORT).read_text(encoding="utf-8"))
    if changed := [name for name, value in recipe.items() if began.get(name) != value]:
        raise InputError(
            f"The run in {run.out} began with another {' and '.join(changed)}. Resume it with the "
            "same data and options, or name another --out."
        )
    return str(last.parent)


def _tiny(run: Run, train: list[samples.Sample]) -> tuple[Any, Any]:
    if run.start_from is None:
        model, tokenizer = tiny.new(m["content"] for s in train[:1000] for m in s.messages[-2:])
    elif (run.start_from / "config.json").is_file():
        model = transformers.AutoModelForCausalLM.from_pretrained(run.start_from)
        tokenizer = transformers.AutoTokenizer.from_pretrained(run.start_from)
    else:
        raise InputError(f"--start-from {run.start_from} was not made with --preset tiny.")
    tiny.hold_levels(model, tokenizer)
    return model, tokenizer


def _load(run: Run, on_gpu: bool) -> tuple[Any, Any]:
    preset = run.preset
    if run.start_from and not (run.start_from / "adapter_config.json").is_file():
        raise InputError(f"--start-from {run.start_from} holds no adapter_config.json.")
    try:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(preset.model)
        base = transformers.AutoModelForCausalLM.from_pretrained(
            preset.model, dtype=torch.bfloat16 if on_gpu else torch.float32
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"The model {preset.model} cannot be loaded: {plain(str(error), 300)} Give --model a "
            "folder, or a name on Hugging Face that you have access to."
        ) from None
    if not tokenizer.chat_template:
        raise InputError(f"{preset.model} has no chat template. Name an instruction-tuned model.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    if run.start_from:
        try:
            model: Any = peft.PeftModel.from_pretrained(base, run.start_from, is_trainable=True)
        except (RuntimeError, ValueError):
            raise InputError(
                f"--start-from {run.start_from} is not an adapter for {preset.model}. Give the "
                "--preset or --model that it was made with."
            ) from None
        # The old adapter may have another name for it, which saving would look up on the hub.
        model.active_peft_config.base_model_name_or_path = preset.model
        return model, tokenizer
    layers = base.config.num_hidden_layers
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=preset.rank,
        lora_alpha=preset.alpha,
        lora_dropout=preset.dropout,
        target_modules=list(preset.modules),
        layers_to_transform=list(range(int(layers * (1 - preset.depth)), layers)),
    )
    return peft.get_peft_model(base, lora), tokenizer


def _arguments(run: Run, on_gpu: bool) -> transformers.TrainingArguments:
    preset = run.preset
    return transformers.TrainingArguments(
        output_dir=str(run.out / _CHECKPOINTS),
        learning_rate=preset.learning_rate,
        per_device_train_batch_size=preset.batch,
        gradient_accumulation_steps=preset.accumulation,
        num_train_epochs=preset.epochs,
        max_steps=run.steps or -1,
        warmup_steps=0.03,
        bf16=on_gpu,
        optim="paged_adamw_32bit" if on_gpu else "adamw_torch_fused",
        activation_checkpointing=on_gpu,
        seed=run.seed,
        logging_steps=1 / _PROGRESS_LINES,
        save_strategy="no",
        save_total_limit=2,
        disable_tqdm=True,
        dataloader_pin_memory=on_gpu,
        remove_unused_columns=False,
        report_to="none",
    )
