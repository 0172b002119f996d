import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import coldloop
from coldloop_plugins.llm.options import LlmOptions
from coldloop_plugins.llm.terms import Action, Frame, Setting
from coldloop_plugins.llm.training import samples
from coldloop_plugins.llm.training.presets import PRESETS
from tests.llm.scenes import RELEASED, C, controller, observation, view
from tests.llm.servers import BASE_GGUF, BASE_MODEL, cached, llama_program, serving
from tests.support import coldloop as command
from tests.support import lacking

#: The least that is still a lesson, so that a few real steps can teach it.
SITE = coldloop.Site(("1",), (("a",),), frozenset({"supply"}))
TAUGHT_K = C + 20 + 70 / 9


@pytest.fixture(scope="module")
def torch():
    try:
        import peft  # noqa: F401
        import torch
    except ModuleNotFoundError:
        lacking("the finetune extra is not installed")
    cached(BASE_GGUF)
    torch.set_num_threads(1)
    return torch


def lesson(celsius, form="compact"):
    frame = Frame.of(SITE, coldloop.Limits(), coldloop.Objective(), LlmOptions())
    seen = view(SITE, observation(SITE, celsius), range(1))
    action = Action((Setting(C + 30, TAUGHT_K, None, None),), None)
    return samples.Sample.of(
        samples.Facts(episode=0, form=form, frame=frame, view=seen, action=action)
    )


@pytest.fixture
def data(tmp_path):
    for name, temperatures in ((samples.TRAIN, range(20, 40)), (samples.HELD_OUT, (25.5, 33.5))):
        lines = [lesson(celsius).model_dump_json() for celsius in temperatures]
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    return tmp_path


@pytest.fixture(scope="module")
def tiny(torch, tmp_path_factory):
    """A model of the same family, with random weights, for what needs no learning."""
    import transformers

    folder = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=49152, num_hidden_layers=2, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(BASE_MODEL).save_pretrained(folder)
    return folder


def test_a_few_real_steps_make_an_adapter_that_llama_server_serves(torch, data):
    # More steps than the lesson needs, so that it survives being rounded to 8 bits.
    done = command("finetune", data, "--steps", 18, "--learning-rate", 1.5e-3, "--json")
    report = json.loads(done.stdout)
    assert report["held_out"]["valid"] == 2
    assert report["held_out"]["error"]["supply_k"] < 0.01
    config = json.loads(Path("adapter/adapter_config.json").read_text())
    assert (config["peft_type"], config["base_model_name_or_path"]) == ("LORA", BASE_MODEL)

    # The steps of docs/finetune.md.
    converter = cached("llama.cpp") / "convert_lora_to_gguf.py"
    for step in (
        [sys.executable, converter, "adapter", "--outfile", "adapter.gguf"],
        [
            llama_program("llama-export-lora"),
            "-m",
            cached(BASE_GGUF),
            "--lora",
            "adapter.gguf",
            "-o",
            "merged.gguf",
            "-t",
            "1",
        ],
        [llama_program("llama-quantize"), "merged.gguf", "tuned.gguf", "Q8_0", "1"],
    ):
        done = subprocess.run(step, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stderr[-2000:]
    with serving("tuned.gguf", "tuned") as server:
        proposal = controller(server, SITE, form="compact", tuned=True).decide(observation(SITE))
    assert proposal.details["exchanges"][0]["reply"] == lesson(30).messages[-1]["content"]
    assert proposal.supply_k == pytest.approx([TAUGHT_K])


def test_an_adapter_of_the_release_is_served_and_built_on_and_the_new_one_knows_its_config(
    tiny, fake_server
):
    from coldloop_plugins.llm.training import finetune

    def refusal(folder, **changes):
        options = {"form": "compact", "tuned": True, "objective": {"kind": "energy"}} | changes
        try:
            controller(fake_server, coldloop.Site.uniform(), model_file=folder, **options)
        except coldloop.InputError as error:
            return str(error)

    old, preset = RELEASED / "adapter", replace(PRESETS["small"], model=str(tiny))
    assert refusal(old) is None
    assert "learned form compact, not reasoned" in refusal(old, form="reasoned")
    data = [RELEASED / "compact"]
    finetune.finetune(
        finetune.Run(preset=preset, data=data, out=Path("new"), steps=1, start_from=old, held_out=0)
    )
    assert refusal("new") is refusal("new/coldloop.json") is None
    assert "objective.kind energy, not track" in refusal("new", objective={})
    assert "25.0 to 38.0 kPa, not 100.0 to" in refusal("new", limits={"dp_kpa": [100, 200]})
    assert "Set tuned = true" in refusal("new", tuned=False)
    assert "cannot be read" in refusal("nowhere")


def test_the_loss_is_on_the_reply_alone_and_a_shared_prefix_changes_nothing(torch, tiny):
    import transformers

    from coldloop_plugins.llm.training import tokens

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny)
    lessons = [lesson(25, "reasoned"), lesson(30), lesson(38, "reasoned")]
    batch = tokens.collate([tokens.tokenise(tokenizer, each) for each in lessons])
    scored = [tokenizer.decode(row[row != tokens.UNSCORED]) for row in batch["labels"]]
    assert scored == [each.messages[-1]["content"] + "<|im_end|>" for each in lessons]
    weights = model.model.layers[0].self_attn.v_proj.weight
    plain = model(**batch).loss
    for share_prefix in (False, True):
        loss = tokens.reply_loss(model, batch, share_prefix)
        torch.testing.assert_close(loss, plain)
        gradients = (
            torch.autograd.grad(each, weights, retain_graph=True) for each in (loss, plain)
        )
        torch.testing.assert_close(*gradients)


def test_a_stopped_run_resumes_to_the_same_adapter(torch, tiny, data, monkeypatch):
    from safetensors.torch import load_file

    from coldloop_plugins.llm.training import finetune

    preset = replace(PRESETS["small"], model=str(tiny))
    run = finetune.Run(preset=preset, data=[data], out=Path("whole"), steps=3, held_out=0)
    finetune.finetune(run)
    with pytest.raises(coldloop.InputError, match="holds a finished adapter"):
        finetune.finetune(run)

    run, batches, real = replace(run, out=Path("stopped")), [], finetune.reply_loss

    def stop_in_the_second_step(*arguments, **options):
        batches.append(1)
        if len(batches) == 2:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(finetune, "reply_loss", stop_in_the_second_step)
    with pytest.raises(KeyboardInterrupt):
        finetune.finetune(run)
    with pytest.raises(coldloop.InputError, match="Add --resume"):
        finetune.finetune(run)
    with pytest.raises(coldloop.InputError, match="began with another seed"):
        finetune.finetune(replace(run, resume=True, seed=1))
    assert finetune.finetune(replace(run, resume=True))["steps"] == 3
    assert len(batches) == 2 + 2
    torch.testing.assert_close(
        *(load_file(f"{name}/adapter_model.safetensors") for name in ("whole", "stopped"))
    )


@pytest.mark.parametrize(
    ("name", "alpha", "dropout"), [("qwen3-8b", 32, 0.05), ("llama-3.1-8b", 16, 0.1)]
)
def test_the_large_presets_train_with_the_settings_of_appendix_g(tiny, data, name, alpha, dropout):
    from coldloop_plugins.llm.training import finetune

    preset = replace(PRESETS[name], model=str(tiny))
    finetune.finetune(finetune.Run(preset=preset, data=[data], out=Path("a"), steps=1, held_out=0))
    config = json.loads(Path("a/adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["lora_dropout"]) == (8, alpha, dropout)
    assert sorted(config["target_modules"]) == ["k_proj", "o_proj", "q_proj", "v_proj"]


def test_held_out_error_is_in_kelvin_and_counts_only_valid_replies(torch):
    from coldloop_plugins.llm.training.held_out import score

    found = score([lesson(30)] * 3, ['{"set":"A75"}', '{"set":"A55"}', "Seven."])
    assert (found["samples"], found["valid"]) == (3, 2)
    assert found["error"] == pytest.approx({"supply_k": 10 / 9, "goal_k": 0})


def test_an_unknown_preset_is_refused_before_anything_loads():
    assert "qwen3-8b" in command("finetune", ".", "--preset", "qwen", status=2).stderr
