from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class TermKind(IntEnum):
    CURVE = 0
    LEVELS = 1
    SPIKES = 2
    PAIR = 3

class Component(IntEnum):
    LINE = 0
    ROUGH = 1
    SMOOTH = 2

class Backfitter:
    intercept: float
    gain_variance: float
    values: NDArray[np.float64]
    spreads: NDArray[np.float64]
    coefficients: NDArray[np.float64]
    def __init__(
        self,
        binned: Any,
        signs: NDArray[np.float32],
        weights: NDArray[np.float32],
        variances: NDArray[np.float64],
        intercept: float,
        directions: NDArray[np.int8] | None = None,
        offsets: NDArray[np.float32] | None = None,
        *,
        logits: float = 0,
        start: Any = None,
    ) -> None: ...
    @property
    def slopes(self) -> NDArray[np.float64]: ...
    @property
    def margins(self) -> NDArray[np.float32]: ...
    def started_margins(self) -> NDArray[np.float32]: ...
    def run(
        self, most_passes: int, tolerance: float, hyperprior: NDArray[np.float64] | None
    ) -> float: ...
