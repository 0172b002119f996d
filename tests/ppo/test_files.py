import numpy as np
import onnx
import pytest

from coldloop import InputError, Limits, Objective
from coldloop_plugins.ppo import Ppo
from coldloop_plugins.ppo.contract import INPUTS
from coldloop_plugins.ppo.policy import SHIPPED
from tests.ppo.scenes import ENERGY, OWN_GRAPH, OWN_INPUTS, SITE, C, observation, own_policy, ragged
from tests.support import ROOT


def refusal(policy, site=SITE, **options):
    with pytest.raises(InputError) as error:
        Ppo(site, {"policy": str(policy), **options})
    assert str(policy) in str(error.value)
    return str(error.value)


def test_a_policy_written_from_the_documented_contract_runs(tmp_path):
    page = (ROOT / "docs/ppo.md").read_text()
    assert OWN_GRAPH.strip() in page
    assert all(f"`{name}`" in page for name in INPUTS)
    ppo = Ppo(SITE, {"policy": own_policy(tmp_path / "own.onnx")})
    proposal = ppo.decide(observation(wet_bulb_c=20))
    assert proposal.supply_k == pytest.approx(C + 24)
    assert proposal.tower_k == pytest.approx(C + 24)
    assert ppo.period_s == 5


@pytest.mark.parametrize(
    "content", [b"", b"weights", SHIPPED["tuned"].read_bytes()[:9000]], ids=len
)
def test_a_corrupt_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    assert "corrupt" in refusal(tmp_path / "bad.onnx")


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    model = onnx.load(SHIPPED["tuned"])
    weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weights.raw_data = np.full(len(weights.raw_data) // 4, np.nan, np.float32).tobytes()
    onnx.save(model, tmp_path / "nan.onnx")
    assert "corrupt" in refusal(tmp_path / "nan.onnx")


def test_a_missing_file_is_refused_with_the_shipped_names():
    assert "tuned, tuned-energy, paper" in refusal("tunde")


@pytest.mark.parametrize(
    ("old", "new", "metadata", "complaint"),
    [
        ("", "", {"format_version": 2}, "format_version 2"),
        ("", "", {"step_s": 0}, "step_s"),
        ("", "", {"inputs": OWN_INPUTS | {"wet_bulb_k": "degC"}}, "the unit 'degC'"),
        ("", "", {"inputs": OWN_INPUTS | {"trip_k": "K"}}, "does not take"),
        ("wet_bulb_k", "wind", {}, "an input named 'wind'"),
        ("dp_kpa", "flow", {}, "lacks the output dp_kpa"),
        ("cdus", "5", {}, "dynamic axes"),
        ("Identity(dp_in_force_kpa)", "Transpose(dp_in_force_kpa)", {}, "gives dp_kpa as"),
    ],
)
def test_a_file_that_breaks_the_contract_is_refused(tmp_path, old, new, metadata, complaint):
    path = own_policy(tmp_path / "own.onnx", OWN_GRAPH.replace(old, new), **metadata)
    assert complaint in refusal(path)


def test_an_onnx_file_of_another_kind_is_refused(tmp_path):
    onnx.save(onnx.parser.parse_model(OWN_GRAPH), tmp_path / "other.onnx")
    assert "not a Coldloop policy" in refusal(tmp_path / "other.onnx")


def test_a_site_that_a_policy_does_not_fit_is_refused_with_the_reason(tmp_path):
    assert "CDU 2 has 4" in refusal("paper", ragged([3, 4]))
    assert "branch_present" in refusal(own_policy(tmp_path / "own.onnx"), ragged([3, 4]))
    unmetered = ragged([3], sensors=SITE.sensors - {"branch_power"})
    assert "plant.read.branch_power" in refusal("tuned", unmetered)
    towerless = ragged([3], actuators=frozenset({"supply"}))
    assert "plant.write.tower" in refusal("tuned-energy", towerless)


def test_weights_in_a_file_beside_the_graph_are_loaded_or_named_as_missing(tmp_path):
    path = tmp_path / "split.onnx"
    model = onnx.load(SHIPPED["tuned"])
    onnx.save(model, path, save_as_external_data=True, location="split.onnx.data")
    split, whole = (Ppo(SITE, {"policy": name}) for name in (str(path), "tuned"))
    assert split.decide(observation()).supply_k == pytest.approx(
        whole.decide(observation()).supply_k
    )
    assert [file.name for file in split.files] == ["split.onnx", "split.onnx.data"]
    (tmp_path / "split.onnx.data").unlink()
    assert "keeps its weights in another file" in refusal(path)


def test_a_policy_warns_of_a_hall_that_it_was_not_made_for():
    def warning(site=SITE, load_w=90e3, **rules):
        ppo = Ppo(site, {name: table.model_dump() for name, table in rules.items()})
        alarms = ppo.decide(observation(site, load_w=load_w, **rules)).alarms
        return "".join(alarm.text for alarm in alarms), "".join(ppo.check()[1:])

    assert warning() == warning(load_w=300e3) == ("", "")
    assert "kW a CDU" in warning(load_w=1.35e6)[0]
    assert all("25 to 38 kPa" in text for text in warning(limits=Limits(dp_kpa=(100, 250))))
    modern = ragged([3], sensors=SITE.sensors | {"chiller_power", "chip_temperature"})
    for text in warning(modern, objective=Objective(chip_ceiling_k=C + 80)):
        assert "does not watch the chips, and it knows no chiller" in text


def test_a_policy_is_trusted_with_the_reserve_only_on_its_own_hall():
    def keeps(load_w):
        return Ppo(SITE, {}).decide(observation(load_w=load_w, objective=ENERGY)).keeps_reserve

    assert keeps(90e3)
    assert not keeps(1.35e6)
