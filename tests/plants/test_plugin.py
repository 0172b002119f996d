"""The manual's own plant, as a user would run it."""

import json
import subprocess
from pathlib import Path

from tests.support import COLDLOOP, ROOT, coldloop, until

CONFIG = f"""
[site]
cdus = 1
branches = 1
[loop]
period_s = 0.1
[web]
listen = ""
[plugins]
dir = "{ROOT}/examples/plants"
[plant]
kind = "files"
mode = "control"
folder = "."
[plant.read]
branch_temperature = {{ at = "return", unit = "degF" }}
[plant.write]
supply = {{ at = "request", readback = "held", unit = "degC" }}
"""


def test_a_plant_in_one_file_is_listed_controlled_and_released():
    for name, text in {"config.toml": CONFIG, "return": "140", "held": "28", "request": ""}.items():
        Path(name).write_text(text)
    assert [row["value"] for row in json.loads(coldloop("points", "--json").stdout)] == [140, 28]
    assert not Path("request").read_text()
    with subprocess.Popen([*COLDLOOP, "run"], stderr=subprocess.DEVNULL) as daemon:
        try:
            until(lambda: Path("request").read_text() == "20.0")
        finally:
            daemon.terminate()
    assert (daemon.returncode, Path("request").read_text()) == (0, "auto")
