"""Builds other-plant.fmu beside this file, or at the path given. It needs a C compiler, `cc`."""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import fmpy

HERE = Path(__file__).parent
HEADERS = Path(fmpy.__file__).parent / "c-code"


def build(target: Path) -> None:
    # FMI wants every function exported, even those that a model does not support.
    standard = re.findall(
        r"(?m)^FMI3_Export \w+ +(\w+);", (HEADERS / "fmi3Functions.h").read_text()
    )
    source = (HERE / "plant.c").read_text()
    refusals = [
        f"long {name}(void) {{ return {0 if 'Instantiate' in name else 3}; }}\n"
        for name in standard
        if f"{name}(" not in source
    ]
    with tempfile.TemporaryDirectory() as folder:
        rest, library = (
            Path(folder, "rest.c"),
            Path(folder, f"OtherPlant{fmpy.sharedLibraryExtension}"),
        )
        rest.write_text("".join(refusals))
        flags = ["-O2", "-shared", "-fPIC", f"-I{HEADERS}"]
        subprocess.run(["cc", *flags, HERE / "plant.c", rest, "-o", library, "-lm"], check=True)
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(HERE / "modelDescription.xml", "modelDescription.xml")
            archive.write(library, f"binaries/{fmpy.platform_tuple}/{library.name}")


if __name__ == "__main__":
    build(Path(sys.argv[1]) if sys.argv[1:] else HERE / "other-plant.fmu")
