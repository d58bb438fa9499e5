import numpy as np
from numpy.typing import NDArray

def fill(
    out: NDArray[np.float64], law: str, key: int, index: int = 0, shape: float = 1
) -> None: ...
