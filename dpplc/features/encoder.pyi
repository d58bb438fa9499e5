import numpy as np
from numpy.typing import NDArray

def encode(
    table: NDArray[np.float64],
    points: NDArray[np.float64],
    cells: NDArray[np.floating],
    out: NDArray[np.floating],
) -> bool: ...
