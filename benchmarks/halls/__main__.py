"""A week of the dry hall under its BMS, as trends to fit, and other days as a workload.

python -m benchmarks.halls FOLDER [--variant temperate|slow|hot] [--days 7] [--seed 0]
"""

from pathlib import Path

import typer

from benchmarks.halls import VARIANTS, write_trends
from benchmarks.halls.trends import NAMES


def main(folder: Path, variant: str = "temperate", days: float = 7, seed: int = 0) -> None:
    hall = VARIANTS[variant]
    folder.mkdir(parents=True, exist_ok=True)
    write_trends(folder / "trends.csv", hall, hall.days(days, seed), seed)
    hall.days(2, seed + 1).every(15).write(folder / "workload.csv", NAMES)


if __name__ == "__main__":
    typer.run(main)
