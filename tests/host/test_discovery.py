import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from coldloop import InputError
from tests.running import drop_in, simulate
from tests.support import ROOT, coldloop


def break_some_files():
    drop_in("warm", attributes="needs = ('dew_point',)", file="mine")
    Path("plugins.d/syntax.py").write_text("def (")
    Path("plugins.d/segfault.py").write_text("import ctypes; ctypes.string_at(0)")
    Path("plugins.d/quits.py").write_text("print('bye'); raise SystemExit(1)")
    Path("plugins.d/hookless.py").write_text("x = 1")


def test_one_broken_file_hides_no_others():
    break_some_files()
    rows = {row["name"]: row for row in json.loads(coldloop("controllers", "--json").stdout)}
    working = {name for name, row in rows.items() if not row["error"]}
    assert working >= {"baseline", "fixed", "hybrid", "llm", "ppo", "predictive", "warm"}
    assert rows["warm"]["needs"] == rows["warm"]["lacks"] == ["dew_point"]
    assert "SyntaxError" in rows["syntax"]["error"]
    assert "status -11" in rows["segfault"]["error"]
    assert "SystemExit" in rows["quits"]["error"]
    assert "coldloop_controllers" in rows["hookless"]["error"]


def test_a_controller_is_found_among_broken_files_and_never_imported_here():
    break_some_files()
    drop_in("cosy", file="other")
    assert simulate("cosy", 1)[0].controller == "cosy"
    assert not [name for name in sys.modules if name.startswith("coldloop_drop_in")]


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("fixd", [], "Did you mean fixed?"),
        ("picky", [], "picky cannot be used: it needs dew_point"),
        ("fixed", ["controllers.fixed.supply_k=28"], "Did you mean °C"),
        ("fixed", ["controllers.fixed.advisor='nobody'"], "nobody, the advisor of fixed"),
    ],
)
def test_a_controller_that_cannot_serve_is_refused_by_name(name, overrides, message):
    drop_in("picky", attributes="needs = ('dew_point', 'supply')")
    with pytest.raises(InputError, match=message):
        simulate(name, 1, *overrides)


def test_one_plugin_serves_under_another_name_with_other_options():
    table = ["controllers.cold.use='fixed'", "controllers.cold.supply_k=295"]
    record = simulate("cold", 1, *table)[0]
    assert (record.controller, record.offer.proposal.supply_k[0]) == ("cold", 295)


def test_the_tutorials_package_installs_and_controls(tmp_path):
    example = ROOT / "examples" / "coldloop-follow"
    for file in ("coldloop_follow.py", "pyproject.toml"):
        assert (example / file).read_text() in (ROOT / "docs" / "plugins.md").read_text()
    offline = ["--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, example], check=True)
    run = ["run", "--fast", "--duration", "20s", "--controller", "follow", "--set", 'web.listen=""']
    done = coldloop(*run, "--json", env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    summary = json.loads(done.stdout)
    assert (summary["acting"], summary["version"]) == ("follow", "1.0.0")
