"""Gives a column of dates its hour, its weekday and its season, if it goes round them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles
from dpplc.features.encoding import Encoding
from dpplc.features.feature import CYCLES, Feature
from dpplc.features.scaling import Scaling

# With fewer turns than this, a cycle says nothing that the date itself does not.
_FEWEST_TURNS = 1.5
# A few odd rows, such as those with a time of day in a column of days, make no cycle.
_ODD_SHARE = 0.01


def with_cycles(
    encoding: Encoding, scaling: Scaling, X: Doubles, is_free: NDArray[np.bool_]
) -> tuple[Encoding, Scaling]:
    """Add the cycles in which some rows' features ``X`` vary, for each date that ``is_free``."""
    dates, added = {source.name for source in encoding.used if source.kind == "date"}, []
    for k, feature in enumerate(encoding.features):
        if feature.column not in dates or feature.kind != "number" or not is_free[k]:
            continue
        days = X[X[:, k] != feature.fill, k]  # which gaps are filled with
        span = np.ptp(np.quantile(days, [_ODD_SHARE, 1 - _ODD_SHARE])) if len(days) else 0
        for kind, (rate, shift, count) in CYCLES.items():
            steps = np.bincount(
                (np.floor(rate * days + shift) % count).astype(np.intp), None, count
            )
            if span * rate >= _FEWEST_TURNS * count and steps.max() < (1 - _ODD_SHARE) * len(days):
                added.append(Feature(feature.column, kind, float(steps.argmax())))  # type: ignore[arg-type]
    counts = np.array([CYCLES[feature.kind].n_steps for feature in added])
    return (
        replace(encoding, features=(*encoding.features, *added)),
        Scaling(np.append(scaling.center, (counts - 1) / 2), np.append(scaling.scale, counts / 4)),
    )
