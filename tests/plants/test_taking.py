"""Which CDUs are written, on which units, and in what steps."""

import math

import pytest

from coldloop import InputError
from coldloop.plant import Custody
from tests.plants.rig import SUPPLY, Bench
from tests.plants.test_misleading import TOWER

TWO = {"t1": 30, "t2": 30, "sp1": 28, "sp2": 28}
GROUP = 'cdus = ["A"]\nunits = { A = ["A1", "A2", "A3"] }'


def test_each_cdu_is_taken_once_it_is_ready():
    bench = Bench(TWO | {"t2": None}, site="cdus = 2").ask(29).tick(5)
    assert (bench.to("sp1")[0], bench.to("sp2")) == (28.1, [])
    assert bench.alarms["not_ready"].cdus == (1,)
    assert bench.tick(2, t2=30, sp2=33).to("sp2") == [32.9]


@pytest.mark.parametrize("mode", ["observe", "out"])
def test_a_cdu_that_leaves_control_is_released_once_and_comes_back_without_a_bump(mode):
    bench = Bench(TWO | {"tower": 22}, write=f"{SUPPLY}\n{TOWER}", site="cdus = 2").ask(35).tick(3)
    bench.modes("control", mode)
    bench.tick(5, sp2=25)
    assert bench.to("sp2") == [28.1, 28.2, None]
    assert None not in bench.to("sp1") + bench.to("tower")
    bench.modes("control", "control")
    assert bench.tick(2).to("sp2")[3:] == [25.1]


def test_cdus_that_leave_together_are_each_given_their_own_cause():
    bench = Bench(TWO, site="cdus = 2").tick(3)
    bench.modes("observe", "out")
    given = [facts for kind, _, facts in bench.tick(2).events if kind == "control_given"]
    assert given == [{"why": "observe", "cdus": ["1"]}, {"why": "out", "cdus": ["2"]}]


def test_a_cdu_that_is_out_raises_no_alarms_and_keeps_no_other_from_being_taken():
    bench = Bench(TWO | {"leak1": 0, "leak2": 0}, 'leak = "leak{cdu}"', site="cdus = 2").tick(3)
    bench.modes("control", "out")
    bench.tick(2).tick(100, t2=None, sp2=-5, leak2=None)
    assert not bench.ever
    assert bench.record.sent.tolist() == [True, False]


@pytest.mark.parametrize(("name", "normal"), [("leak", 0), ("enable", 1)])
def test_an_interlock_that_is_scoped_hands_back_its_own_cdu_alone(name, normal):
    read = f'{name} = {{ at = "flag{{cdu}}", scope = "cdu" }}'
    bench = Bench(TWO | {"flag1": normal, "flag2": normal}, read, site="cdus = 2").tick(3)
    bench.tick(3, flag2=1 - normal)
    assert bench.record.sent.tolist() == [True, False]
    assert (bench.to("sp2")[-1], bench.alarms["hand_back"].cdus) == (None, (1,))


def test_a_group_is_read_from_the_units_that_run_and_written_on_all():
    read = """
        branch_temperature = { at = "t{unit}", unit = "degC" }
        flow = "f{unit}"
        running = "run{unit}"
    """
    units = {"A1": (35, 10, 1), "A2": (34, 12, 1), "A3": (60, None, 0)}
    points = {
        f"{n}{u}": v for u, vs in units.items() for n, v in zip(("t", "f", "run"), vs, strict=True)
    }
    points |= {f"sp{unit}": 28 for unit in units}
    bench = Bench(points, read, SUPPLY.replace("{cdu}", "{unit}"), GROUP).ask(29).tick(70)
    assert (bench.celsius, bench.record.reading.flow_l_per_s.tolist()) == ([35], [22])
    assert bench.to("spA1") == bench.to("spA3") != []
    bench.tick(2, tA3=33).tick(70, runA1=0, tA1=None, fA1=None, runA3=1, fA3=9)
    assert (bench.celsius, bench.record.reading.flow_l_per_s.tolist()) == ([34], [21])
    assert not bench.ever


@pytest.mark.parametrize(
    ("step", "device"),
    [(0.1, lambda value: value if round(value, 1) == value else None), (1, math.trunc)],
)
def test_writes_are_rounded_to_the_step_and_small_moves_add_up(step, device):
    write = SUPPLY.replace(" }", f", step = {step} }}")
    bench = Bench({"t1": 30, "sp1": 28}, write=write, more="[limits]\nsupply_slew_k_per_s = 0.013")
    bench.obeys = lambda _, value: device(value)
    bench.ask(31).tick(300)
    assert (bench.values["sp1"], bench.ever) == (31, set())


def test_a_step_never_takes_a_write_past_a_limit():
    write, limits = (
        SUPPLY.replace(" }", ", step = 1 }"),
        '[limits]\nsupply_k = ["20.4 degC", "30.6 degC"]',
    )
    bench = Bench({"t1": 30, "sp1": 28}, write=write, more=limits).ask(40).tick(60).tick(3, t1=60)
    assert (max(bench.to()), min(bench.to())) == (30, 21)


def test_the_default_deadband_scales_with_the_limits():
    def deadband(limits):
        bench = Bench({}, write='dp = "dp/set"', more=f"[limits]\ndp_kpa = {limits}")
        return bench.points.outputs["dp"].deadband

    assert (deadband([25, 38]), deadband([100, 250])) == (0.25, 1.5)


def test_a_read_back_that_is_polled_once_a_minute_holds_nothing_back():
    bench, device = Bench({"t1": 30}).ask(30), {"sp1": 30}
    bench.obeys = lambda at, value: device.update({at: value})

    def minutes(count):
        for _ in range(count):
            bench.tick(sp1=device["sp1"]).tick(59, sp1=None)

    minutes(2)
    bench.ask(20)
    minutes(3)
    assert (device["sp1"], bench.ever) == (20, set())


def test_a_poll_is_known_by_the_writes_that_it_skips_and_forgotten_once_it_is_quick():
    bench, device = Bench({"t1": 30, "sp1": 40}, more="[limits]\nsupply_slew_k_per_s = 0.05"), {}
    bench.obeys = lambda at, value: device.update({at: value})
    bench.ask(20).tick().tick(29, sp1=None).tick(sp1=device["sp1"])
    bench.records.clear()
    for _ in range(4):
        bench.tick(29, sp1=None).tick(sp1=device["sp1"])
    assert not bench.ever
    bench.tick(sp1=device["sp1"] - 0.05)
    assert "not_honoured" in bench.tick(20, sp1=None).alarms


def test_a_point_that_the_bms_says_is_in_hand_is_an_override_and_no_fault():
    write = SUPPLY.replace(" }", ', in_hand = "hand{cdu}" }')
    bench = Bench({"t1": 30, "sp1": 28, "hand1": 0}, write=write).ask(29).tick(20)
    bench.obeys = lambda *_: None
    bench.tick(100, hand1=1, sp1=33)
    assert (
        bench.record.command.supply_k.tolist()
        == bench.record.reading.in_hand.supply_k.tolist()
        == [306.15]
    )
    bench.obeys = lambda _, value: value
    assert bench.tick(hand1=0).to()[-1] == 32.9
    assert not bench.ever


def test_a_setpoint_that_is_pulled_away_is_news_for_a_while_and_then_in_hand():
    bench = Bench({"t1": 30, "sp1": 28}).ask(28).tick(5)
    bench.obeys = lambda *_: None
    assert "not_honoured" in bench.tick(15, sp1=33).alarms
    assert not bench.tick(70).alarms
    assert bench.record.reading.in_hand.supply_k.tolist() == [306.15]
    bench.obeys = lambda _, value: value
    bench.tick(130)
    assert (bench.values["sp1"], bench.record.reading.in_hand) == (pytest.approx(28, abs=0.1), None)


def test_a_site_needs_no_facility_water_pressure_or_wet_bulb():
    bench = Bench({"t1": 47, "sp1": 28}).tick(60)
    assert bench.record.custody() is Custody.COLDLOOP
    assert bench.to()[-1] < 28


def test_a_failing_journal_does_not_end_control():
    bench = Bench({"t1": 30, "sp1": 28})
    bench.events = None
    assert "could not be recorded" in bench.tick(3).alarms["internal"].text
    assert bench.to()


@pytest.mark.parametrize(
    ("read", "write", "message"),
    [
        ('fan_power = { at = "f", scope = "cdu" }', SUPPLY, "which is for leak and enable"),
        ("", 'supply = { at = "s", step = 50 }', "wider than its limits"),
        ("", 'supply = { at = "s", in_hand = "h" }', "no readback"),
        ("", 'supply = { at = "s", deadband = "3 kW" }', "wrong unit"),
    ],
)
def test_a_mistake_in_a_map_is_refused_with_its_mend(read, write, message):
    with pytest.raises(InputError, match=message):
        Bench({}, read, write)
