import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from tests.support import ROOT


def build(kind, source, out):
    command = [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", str(out.absolute())]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next(out.iterdir())


def test_a_wheel_built_from_the_source_archive_has_all_that_init_and_run_need():
    with tarfile.open(build("sdist", ROOT, Path("sdist"))) as archive:
        archive.extractall("source", filter="data")
    with zipfile.ZipFile(build("wheel", next(Path("source").iterdir()), Path("wheel"))) as wheel:
        wheel.extractall("installed")
        names = set(wheel.namelist())
    assert {"coldloop/web/static/index.html", "coldloop/tools/report/page.html"} <= names

    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(Path("installed").absolute())}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    assert "installed" in python("-c", "import coldloop_plugins as p; print(p.__file__)")
    for template in (ROOT / "daemon/coldloop/cli/templates").glob("*.toml"):
        python("-m", "coldloop", "init", template.stem, "--plant", template.stem)
        assert Path(template.stem, "config.toml").read_text() == template.read_text()
    assert ".onnx" in python("-m", "coldloop", "check", "twin/config.toml")
    assert "is valid" in python("-m", "coldloop", "check", "ai-hall/config.toml")
