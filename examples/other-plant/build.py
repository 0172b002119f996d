"""Builds other-plant.fmu and dry-hall.fmu beside this file, or the one whose path is given.

It needs a C compiler, `cc`.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import fmpy

HERE = Path(__file__).parent
HEADERS = Path(fmpy.__file__).parent / "c-code"
#: Each FMU's sources, and the name of its library.
MODELS = {"other-plant": ("plant", "OtherPlant"), "dry-hall": ("dry-hall", "DryHall")}


def build(target: Path) -> None:
    stem, identifier = MODELS.get(target.stem, MODELS["other-plant"])
    # FMI wants every function exported, even those that a model does not support.
    standard = re.findall(
        r"(?m)^FMI3_Export \w+ +(\w+);", (HEADERS / "fmi3Functions.h").read_text()
    )
    source = (HERE / f"{stem}.c").read_text() + (HERE / "fmi.h").read_text()
    refusals = [
        f"long {name}(void) {{ return {0 if 'Instantiate' in name else 3}; }}\n"
        for name in standard
        if f"{name}(" not in source
    ]
    with tempfile.TemporaryDirectory() as folder:
        rest, library = (
            Path(folder, "rest.c"),
            Path(folder, f"{identifier}{fmpy.sharedLibraryExtension}"),
        )
        rest.write_text("".join(refusals))
        flags = ["-O2", "-shared", "-fPIC", f"-I{HEADERS}"]
        subprocess.run(["cc", *flags, HERE / f"{stem}.c", rest, "-o", library, "-lm"], check=True)
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(HERE / f"{stem}.xml", "modelDescription.xml")
            archive.write(library, f"binaries/{fmpy.platform_tuple}/{library.name}")


if __name__ == "__main__":
    for path in sys.argv[1:] or [HERE / f"{name}.fmu" for name in MODELS]:
        build(Path(path))
