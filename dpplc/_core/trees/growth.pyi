from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Indices = NDArray[np.int32]

class TreeGrower:
    def __init__(
        self,
        table: _Floats,
        picks: _Indices,
        n_seen: int,
        signs: _Floats,
        offsets: _Floats,
        weights: _Floats,
        learned: _Indices,
        held_out: _Indices,
        most_fitted: int,
        most_leaves: int,
        sigma: float | None,
        settings: Any,
        key: int,
        edges: _Floats | None = None,
    ) -> None: ...
    def cuts(self, n_cuts: int | None = None) -> tuple[_Floats, _Floats, _Floats, _Indices]: ...
    def state(self) -> tuple[NDArray[Any], ...]: ...
    def restore(self, state: Any) -> bool: ...
    def grow(
        self, sizes: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64], _Floats]: ...
