import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Floats, Singles

TOTAL_VARIANCE: float

class Plane:
    weights: Doubles
    ridge: Doubles
    root: Singles
    loss: float
    complexity: float
    @property
    def cost(self) -> float: ...
    @property
    def covariance(self) -> Doubles: ...

class ProbitRows:
    X: Singles
    signs: Doubles
    counts: Doubles
    def __init__(
        self,
        X: Floats,
        positive: NDArray[np.bool_],
        counts: Floats | None = None,
        offsets: Floats | None = None,
    ) -> None: ...
    def losses(self, plane: Plane) -> Doubles: ...
    def sums(self, which: NDArray[np.int32], weights: Doubles) -> tuple[Doubles, Doubles]: ...
    def fit(
        self,
        which: NDArray[np.int32] | None = None,
        start: Plane | None = None,
        tolerance: float = 0.1,
    ) -> Plane: ...
