import numpy as np
from numpy.typing import NDArray

from dpplc._core.mcmc.sites import Sites

def merge_greedily(sites: Sites, sizes: NDArray[np.int64]) -> None: ...
