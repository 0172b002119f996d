import json
import shutil
import tomllib
from pathlib import Path

import openai
import pytest

from coldloop import InputError
from coldloop.config.load import load
from coldloop.host.loading import make
from coldloop.host.spec import spec_for
from tests.llm.servers import llama_program, serving
from tests.support import ROOT, free_port
from tests.support import coldloop as command


def test_one_command_goes_from_a_config_to_a_served_student_and_resumes():
    for name in ("ai-hall.toml", "ai-hall.json"):
        shutil.copy(ROOT / "examples" / name, name)
    distil = ["distil", "ai-hall.toml", "--episodes", 2, "--duration", "3m", "--steps", 3]
    distil += ["--llama-server", llama_program("llama-server"), "--port", free_port(), "--json"]
    first = command(*distil, "--rounds", 1, "--scored", 0, timeout=280)
    assert "predictive or baseline in charge" in first.stderr
    second = command(*distil, "--rounds", 2, "--scored", 1, "--resume", timeout=280)
    assert "Round 1" not in second.stderr
    assert "Round 2 of 2: gathering, with student in charge" in second.stderr
    assert "It honours the schema, and decided for one CDU in" in second.stderr
    assert "fallback" not in second.stderr
    made = json.loads(second.stdout)
    assert made["score"]["metric"] == "cooling_power_w"

    # The server must word a question as it was in training.
    from transformers import AutoTokenizer

    asked = json.loads(Path("student/data-1/held_out.jsonl").read_text().splitlines()[0])[
        "messages"
    ]
    tokenizer = AutoTokenizer.from_pretrained("student/model-2")
    with serving(made["model"], "student") as server:
        api = openai.OpenAI(base_url=server.base_url, api_key="none")
        reply = api.chat.completions.create(model="student", messages=asked[:-1], max_tokens=1)
    taught = tokenizer.apply_chat_template(asked[:-1], add_generation_prompt=True)["input_ids"]
    assert reply.usage.prompt_tokens == len(taught) < 20

    table = Path("student/student.toml").read_text(encoding="utf-8")
    assert tomllib.loads(table)["controllers"]["student"] == made["table"]
    with Path("ai-hall.toml").open("a", encoding="utf-8") as config:
        config.write(table)

    def start(*sets):
        make(spec_for("student", load(Path("ai-hall.toml"), sets)))

    start(f"controllers.student.model_file={json.dumps(made['model'])}")
    for change, complaint in {
        "objective.ceiling_k=317.15": "objective.ceiling_k 45.00 °C, not 44.00 °C",
        "limits.dp_kpa=[100, 200]": "limits.dp_kpa 100.0 to 250.0 kPa, not",
        'site.cdus=["B", "A", "C", "D"]': "site.cdus with the digest",
        "controllers.student.form=compact": "form fine, not compact",
    }.items():
        with pytest.raises(InputError, match=complaint):
            start(change)


def test_a_run_is_never_overwritten_or_resumed_as_another():
    from coldloop_plugins.llm.training.distil import Course, Distiller

    def begin(*sets, resume=False, **course):
        server = llama_program("llama-server")
        Distiller(load(None, sets), Course(**course), Path("out"), server, print).begin(resume)

    begin(teacher="misspelt")
    begin()
    Path("out/data-1").mkdir()
    begin(resume=True)
    with pytest.raises(InputError, match="Add --resume"):
        begin()
    with pytest.raises(InputError, match=r"another seed and limits\.dp_kpa"):
        begin("limits.dp_kpa=[20, 38]", resume=True, seed=1)


@pytest.mark.parametrize("trusted", [True, False])
def test_a_hot_student_is_told_to_give_up_the_reserve_only_if_it_keeps_it(trusted):
    from coldloop_plugins.llm.cli.distil import _scores

    peaks_k = {"fixed": 315, "teacher": 317, "student": 319}
    score = {role: {"mean": 5e4, "peak_k": peak_k} for role, peak_k in peaks_k.items()}
    score |= {"metric": "cooling_power_w", "share_of_gain": 0.9}
    warning = _scores(score, "predictive", trusted)[-1]
    assert warning.startswith("Warning: it peaks 2.0 °C over its teacher. Teach it")
    assert ("keeps_reserve = false" in warning) == trusted
