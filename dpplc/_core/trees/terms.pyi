from typing import Any

import numpy as np
from numpy.typing import NDArray

PAIR_STRIDE: float

def extend(terms: Any, X: NDArray[np.float32]) -> NDArray[np.float32]: ...
def sum_variances(terms: Any, X: NDArray[np.float32]) -> NDArray[np.float64]: ...
def find_cells(
    keys: NDArray[np.float64], wanted: NDArray[np.float64], out: NDArray[np.int32]
) -> None: ...
