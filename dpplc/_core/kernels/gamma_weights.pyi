import numpy as np
from numpy.typing import NDArray

def piece_weights(
    weights: NDArray[np.float64],
    shifts: NDArray[np.float64],
    precisions: NDArray[np.float64],
    expanded: NDArray[np.float64],
    gammas: NDArray[np.float64],
) -> None: ...
