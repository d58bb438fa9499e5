from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Doubles = NDArray[np.float64]

class Calibrator:
    def __init__(
        self,
        votes: _Floats,
        sums: _Floats | None,
        logits: float,
        codes: _Floats,
        weights: _Floats,
        prior: Any,
    ) -> None: ...
    def fit(
        self, sharpness: float, share: float, start: _Doubles
    ) -> tuple[float, float, _Doubles, _Floats]: ...
