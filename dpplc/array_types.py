"""Short names for the types of arrays."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Singles: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Floats: TypeAlias = NDArray[np.floating]  # either of those
Indices: TypeAlias = NDArray[np.intp]
