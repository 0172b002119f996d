import json
from pathlib import Path

import numpy as np
import pytest

import coldloop
from coldloop import Mode
from coldloop.control.proposals import validate
from tests.llm.scenes import C, controller, names_in, observation
from tests.llm.servers import says
from tests.support import ROOT
from tests.support import coldloop as command

SENSORS = {"branch_temperature", "branch_power", "dry_bulb", "chiller_power", "chip_temperature"}
SITE = coldloop.Site(
    ("A", "B", "C"), (("1",),) * 3, frozenset({"supply", "dp", "tower"}), frozenset(SENSORS)
)
LIMITS = coldloop.Limits(dp_kpa=(100, 250), tower_k=(C + 12, C + 28))
OBJECTIVE = coldloop.Objective(kind="energy", chip_ceiling_k=C + 80)


def scene(celsius=40.0, chip_c=70.0, **more):
    more |= {"wet_bulb_k": np.nan, "dry_bulb_k": C + 18, "limits": LIMITS, "objective": OBJECTIVE}
    more |= {"chip_temperature_k": np.full(3, C + chip_c), "branch_power_w": np.full(3, 9e5)}
    return observation(SITE, celsius, **more)


def reply(supply_c, tower_level):
    def answer(body):
        cdus = {key: {"goal_c": 43, "supply_c": supply_c, "dp_kpa": 180} for key in names_in(body)}
        return json.dumps({"reasoning": "", "cdus": cdus, "tower_level": tower_level})

    return says(answer)


@pytest.mark.parametrize("form", ["reasoned", "compact"])
def test_the_real_model_runs_a_hall_with_a_chiller_and_no_wet_bulb_or_valves(llama_server, form):
    site = coldloop.Site(("A",), (("1",),), SITE.actuators, SITE.sensors)
    seen = observation(site, 43.0, wet_bulb_k=np.nan, limits=LIMITS, objective=OBJECTIVE)
    proposal = validate(controller(llama_server, site, form=form, examples=1).decide(seen), site)
    assert proposal.valves is None
    assert 100 <= proposal.dp_kpa[0] <= 250
    assert C + 12 <= proposal.tower_k <= C + 28


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("reasoned", ["Outdoor air 18.0 C", "chip 70.0 C. A job adds 400 kW in 300 s", "BMS runs"]),
        ("compact", ["chip70 +400 B", "chip70 observe", "chip70 out", "tower18/25"]),
    ],
)
def test_the_prompt_tells_of_chips_notices_and_modes(fake_server, form, shown):
    fake_server.will(
        reply(25, 2) if form == "reasoned" else says('{"set":"A255 B255 C255 tower2"}')
    )
    notice = coldloop.Notice(400e3, (0,), 300.0, 900.0)
    seen = scene(notices=(notice,), modes=tuple(Mode))
    proposal = controller(fake_server, SITE, form=form).decide(seen)
    system, *_, state = (each["content"] for each in fake_server.requests[0]["messages"])
    assert all(text in state for text in shown), state
    assert "Keep chips under 80 C" in system
    assert "Tower 12-28 C" in system
    assert proposal.abstain.tolist() == [False, True, True]
    assert proposal.tower_k == pytest.approx(C + 16)
    # It is below its target, and may be cooled all the same, since a job is coming.
    assert proposal.supply_k[0] < C + 26


def test_a_hot_chip_on_a_cool_branch_forbids_warming(fake_server):
    fake_server.will(reply(35, 8))
    seen = scene(chip_c=81.0)
    proposal = controller(fake_server, SITE).decide(seen)
    assert proposal.supply_k == pytest.approx(seen.command.supply_k)
    assert proposal.tower_k == pytest.approx(seen.command.tower_k)


def test_a_group_that_is_all_out_of_service_is_not_asked_about(fake_server):
    fake_server.will(reply(30, 4))
    controller(fake_server, SITE, group_size=2).decide(scene(modes=tuple(Mode)))
    assert [names_in(body) for body in fake_server.requests] == [["A", "B"]]


def test_two_prompts_are_compared_in_one_evaluation(fake_server):
    page = (ROOT / "docs/llm.md").read_text(encoding="utf-8")
    Path("terse.j2").write_text(page.split("```jinja\n")[1].split("```")[0], encoding="utf-8")
    Path("config.toml").write_text(
        '[site]\ncdus = 1\n[controllers.terse]\nuse = "llm"\nprompt_file = "terse.j2"\n'
    )
    cdus = {"1": {"goal_c": 30, "supply_c": 25, "dp_kpa": 30, "valves_pct": [33] * 3}}
    fake_server.will(says(json.dumps({"reasoning": "", "cdus": cdus, "tower_level": 4})))
    command(
        *("evaluate", "--controller", "llm", "terse", "--episodes", 1, "--duration", "1m"),
        *("--warmup", "0s", "--set", "plant.engine=direct", *fake_server.sets()),
    )
    states = {body["messages"][-1]["content"].split()[0] for body in fake_server.requests}
    assert states == {"Wet", "Outdoors"}
    assert len({json.dumps(body["response_format"]) for body in fake_server.requests}) == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Be careful.", "must have a"),
        ("{% block sate %}{% endblock %}", "and no other block"),
        ("\n{% block state %}{{ cdus", "line 2"),
        ("{% block state %}{{ cdu }}{% endblock %}", "'cdu' is undefined. Its fields are"),
        ("{% block prefix %}{{ limits * 9999 }}{% endblock %}", "over 100,000 characters"),
    ],
)
def test_a_wrong_template_is_refused_at_the_start(fake_server, text, complaint):
    Path("own.j2").write_text(text)
    with pytest.raises(coldloop.InputError, match=complaint):
        controller(fake_server, prompt_file="own.j2")
