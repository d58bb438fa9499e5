import numpy as np
from numpy.typing import NDArray

def fill(
    out: NDArray[np.float64], means: NDArray[np.float64], positive: NDArray[np.uint8], key: int
) -> None: ...
