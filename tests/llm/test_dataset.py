import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coldloop import InputError
from coldloop_plugins.llm import examples
from coldloop_plugins.llm.training import samples
from coldloop_plugins.llm.training.harvest import Pool
from tests.llm.scenes import RELEASED, SITE, C, controller, observation, sensible, view
from tests.llm.servers import says
from tests.support import coldloop

QUICK = ("--episodes", 3, "--duration", "1h", "--set", 'plant.engine="direct"')


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    coldloop("dataset", "--controller", "predictive", "--out", "data", *QUICK, cwd=folder)
    return folder / "data"


def read(folder, name=samples.TRAIN):
    return samples.read([Path(folder)], name)


def test_episodes_are_split_whole_and_lines_are_chats(made):
    assert {each.facts.episode for each in read(made)} == {0, 2}
    assert {each.facts.episode for each in read(made, samples.HELD_OUT)} == {1}
    for line in (made / samples.TRAIN).read_text(encoding="utf-8").splitlines():
        assert [each["role"] for each in json.loads(line)["messages"]] == [
            "system",
            "user",
            "assistant",
        ]


def scene(facts):
    cdus = facts.view.cdus
    seen = observation(
        branch_temperature_k=np.ravel([cdu.temperatures_k for cdu in cdus]),
        branch_power_w=np.ravel([cdu.powers_w for cdu in cdus]),
        branch_trend_k_per_s=np.repeat([cdu.trend_k_per_s for cdu in cdus], 3),
        wet_bulb_k=facts.view.wet_bulb_k,
        tower_temperature_k=facts.view.tower_temperature_k,
    )
    in_force = {
        key: np.array([getattr(cdu, key) for cdu in cdus]) for key in ("supply_k", "dp_kpa")
    }
    return replace(seen, command=replace(seen.command, **in_force))


def test_a_sample_is_just_what_the_controller_sends_and_accepts(made, fake_server):
    *prompt, answer = (sample := read(made)[0]).messages
    fake_server.will(says(answer["content"]))
    llm = controller(fake_server, tuned=True, direction_checks=False)
    proposal = llm.decide(scene(sample.facts))
    assert fake_server.requests[0]["messages"] == prompt
    taught_k = [setting.supply_k for setting in sample.facts.action.cdus]
    assert proposal.supply_k == pytest.approx(taught_k, abs=0.51)


def test_every_rationale_gives_a_temperature_of_its_facts(made):
    for sample in read(made):
        facts = sample.facts
        said = facts.wording.parse(facts.view, sample.messages[-1]["content"]).reasoning
        hottest = [
            f"CDU {c.name}'s hottest branch is at {round(max(c.known_k) - C, 6):.1f}"
            for c in facts.view.cdus
        ]
        assert any(text in said for text in hottest)


@pytest.mark.parametrize("form", ["reasoned", "compact"])
def test_a_dataset_of_the_release_opens_and_is_worded_as_it_was(form, fake_server):
    for sample in read(RELEASED / form):
        assert samples.Sample.of(sample.facts).messages == sample.messages
    shown = controller(fake_server, examples_file=RELEASED / form / samples.EXAMPLES)
    fake_server.will(says(sensible()))
    assert len(shown.decide(observation()).details["prefix"]) == 7


def test_a_template_words_the_dataset():
    Path("own.j2").write_text("{% block state %}Now: {{ default }}{% endblock %}")
    coldloop(
        "dataset", "--controller", "fixed", *QUICK, "--set", 'controllers.llm.prompt_file="own.j2"'
    )
    for sample in read("dataset"):
        assert sample.messages[1]["content"].startswith("Now: Wet bulb")
        assert sample.facts.prompt


def test_rare_cases_get_an_equal_share(made):
    facts, pool = read(made)[0].facts, Pool(30, random.Random(0))
    for celsius, count in ((30, 500), (40, 40), (20, 4)):
        for episode in range(count):
            seen = view(SITE, observation(celsius=celsius), range(5))
            pool.add(facts.model_copy(update={"view": seen, "episode": episode}))
    kept = pool.balanced()
    assert Counter(each.case for each in kept) == {
        "near, even": 13,
        "hot, even": 13,
        "cold, even": 4,
    }
    assert len({(each.case, each.episode) for each in kept}) == 30


def test_the_expert_labels_the_states_that_the_student_reached():
    Path("config.toml").write_text(
        '[controllers.pupil]\nuse = "fixed"\nsupply_k = 295.15\n'
        "[controllers.fixed]\nsupply_k = 299.15\n"
    )
    coldloop("dataset", "--controller", "fixed", "--student", "pupil", *QUICK)
    last = [each.facts for each in read("dataset")]
    assert {each.action.cdus[0].supply_k for each in last} == {C + 26}
    assert np.median([each.view.cdus[0].supply_k for each in last]) == pytest.approx(C + 22)


def test_a_journal_becomes_a_dataset_whose_examples_the_controller_takes(fake_server):
    coldloop(
        *("run", "--controller", "fixed", "--fast", "--duration", "1h", "--state-dir", "state"),
        *("--set", 'web.listen=""', "--set", "loop.period_s=15", "--set", "site.cdus=7"),
    )
    done = coldloop("dataset", "--journal", "state", "--duration", "20m")
    assert "samples of fixed" in done.stdout
    assert Counter(len(each.facts.view.cdus) for each in read("dataset")) == {5: 20, 2: 20}
    assert examples.load(Path("dataset/examples.json"), SITE.actuators).teacher == "fixed"
    assert "not empty" in coldloop("dataset", "--journal", "state", status=2).stderr


def test_a_recorded_workload_is_refused():
    done = coldloop("dataset", "--set", 'workload.path="jobs.csv"', status=2)
    assert "generated workloads only" in done.stderr


@pytest.mark.parametrize("line", ["{", '{"messages": []}', "[" * 5000])
def test_a_broken_line_is_named(made, line):
    first = (made / samples.TRAIN).read_text(encoding="utf-8").splitlines()[0]
    Path(samples.TRAIN).write_text(f"{first}\r\n\r\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"train\.jsonl, line 3,"):
        read(".")
