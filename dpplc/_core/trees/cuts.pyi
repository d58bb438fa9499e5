import numpy as np
from numpy.typing import NDArray

def best_cut(
    positions: NDArray[np.float32],
    edges: NDArray[np.float32],
    gradients: NDArray[np.float32],
    weights: NDArray[np.float32],
    min_rows: int,
    min_share: float,
) -> tuple[float, int, float]: ...
