import numpy as np
from numpy.typing import NDArray

PADDING: int

def refit_leaves(
    rows: NDArray[np.float32],
    bounds: NDArray[np.int64],
    sites: NDArray[np.float32],
    variances: NDArray[np.float64],
    means: NDArray[np.float32],
    roots: NDArray[np.float32],
) -> None: ...
def partition(
    rows: NDArray[np.float32], sites: NDArray[np.float32], start: int, right: NDArray[np.bool_]
) -> None: ...
