import numpy as np
from numpy.typing import NDArray

def factorise_packed(packed: NDArray[np.float64], d: int) -> bool: ...
def change_packed(
    factor: NDArray[np.float64], vectors: NDArray[np.float64], downdate: bool
) -> bool: ...
