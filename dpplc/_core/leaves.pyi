import numpy as np
from numpy.typing import NDArray

def refit_leaves(
    rows: NDArray[np.float64],
    bounds: NDArray[np.int64],
    sites: NDArray[np.float64],
    variance: NDArray[np.float64],
    means: NDArray[np.float64],
    roots: NDArray[np.float64],
) -> None: ...
