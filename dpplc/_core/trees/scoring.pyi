from typing import Any

import numpy as np
from numpy.typing import NDArray

ODDS_FLOOR: float
SHARE_FLOOR: float
SUM_LIMIT: float

class EnsembleScorer:
    n_features: int
    n_classes: int
    def __init__(self, predictor: Any) -> None: ...
    def fill(
        self, X: NDArray[np.float32], groups: NDArray[np.int32] | None, out: NDArray[np.float64]
    ) -> None: ...
    def link_rows(self, rows: NDArray[np.float64], sums: NDArray[np.float32] | None) -> None: ...
