import numpy as np
import onnx
import pytest

from coldloop import InputError
from coldloop.site import TWIN_SENSORS
from coldloop_plugins.ppo import Ppo
from coldloop_plugins.ppo.contract import INPUTS
from coldloop_plugins.ppo.policy import SHIPPED
from tests.ppo.scenes import OWN_GRAPH, OWN_INPUTS, SITE, C, observation, own_policy, ragged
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
        ("wet_bulb_k", "dry_bulb_k", {}, "an input named 'dry_bulb_k'"),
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
    unmetered = ragged([3], sensors=TWIN_SENSORS - {"branch_power"})
    assert "plant.read.branch_power" in refusal("tuned", unmetered)
    towerless = ragged([3], actuators=frozenset({"supply"}))
    assert "plant.write.tower" in refusal("tuned-energy", towerless)
