import pytest

from tests.support import until
from tests.web.browser import page  # noqa: F401
from tests.web.hall import CDUS, on_mosquitto


@pytest.fixture(scope="package")
def _shared_hall(tmp_path_factory):
    with on_mosquitto(tmp_path_factory.mktemp("hall")) as served:
        yield served


@pytest.fixture
def hall(_shared_hall):
    """One daemon serves many tests. Each finds it in control of a cool hall, with no orders."""
    served = _shared_hall
    served.bms.exact["bms/leak"] = 0
    status = served.status()
    for each in (*status["overrides"], *status["notices"]):
        served.order("cancel", id=each["id"])
    undone = {
        "paused": ("resume", {}),
        "modes": ("mode", {"mode": "control", "cdus": CDUS}),
        "shadows": ("shadow", {}),
    }
    for action, fields in (order for key, order in undone.items() if status[key]):
        served.order(action, **fields)
    if status["controller"] != "baseline":
        served.order("swap", controller="baseline")
    served.in_control()
    until(lambda: served.metrics().get(("coldloop_tripped_cdus",)) == 0)
    return served
