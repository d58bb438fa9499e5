import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.scoring import EnsembleScorer

class Attributor:
    def __init__(
        self,
        scorer: EnsembleScorer,
        columns: NDArray[np.int32],
        means: NDArray[np.float32],
        offsets: NDArray[np.float64],
        gains: tuple[float, float],
    ) -> None: ...
    def attribute(
        self,
        X: NDArray[np.float32],
        groups: NDArray[np.int32],
        by_class: NDArray[np.float64],
        wanted: NDArray[np.float64],
    ) -> NDArray[np.float64]: ...
