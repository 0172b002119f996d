"""How a point that is mapped to several variables or topics gives one value for the site."""

import numpy as np

from coldloop.site import Floats


def combined(name: str, values: Floats) -> float:
    """The safe side wins: an unknown flag is never taken for the harmless answer."""
    if len(values) == 1:
        return float(values[0])
    if name == "leak":
        return 1.0 if (values == 1).any() else float(values.max())
    if name == "enable":
        return 0.0 if (values == 0).any() else float(values.min())
    if name.endswith("_power"):
        return float(values.sum())
    known = values[np.isfinite(values)]
    if not known.size:
        return np.nan
    return float(known.max() if name == "dew_point" else known.mean())
