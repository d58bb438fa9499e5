from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.planes import Plane, ProbitRows
from dpplc.array_types import Doubles, Singles

def positions(
    X: Singles, direction: Doubles, which: NDArray[np.int32] | None = None
) -> Doubles: ...
def best_threshold(along: Doubles, saving: Doubles) -> tuple[float, int, float]: ...

class Proposer:
    def __init__(
        self, table: ProbitRows, may_cut: NDArray[np.bool_] | bool, settings: Any
    ) -> None: ...
    def propose(
        self, which: NDArray[np.int32], plane: Plane, count: int
    ) -> list[tuple[Doubles, float]]: ...
