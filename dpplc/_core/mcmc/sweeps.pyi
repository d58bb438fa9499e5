from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dpplc._core.kernels.workspace import Workspace
from dpplc._core.mcmc.state import Move, State

class Sweeper(Workspace):
    def __init__(self, state: State, moves: Sequence[Move]) -> None: ...
    def prepare(self) -> int: ...
    def advance(self, n_sweeps: int, warming: bool) -> int: ...
    def record(
        self,
        first: int,
        thin: int,
        weights: NDArray[np.float32],
        assignments: NDArray[np.int32],
        concentration: NDArray[np.float64],
        log_likelihood: NDArray[np.float64],
        base_mean: NDArray[np.float32],
        base_scale: NDArray[np.float32],
        deviations: NDArray[np.float32] | None = None,
        deviation_scale: NDArray[np.float32] | None = None,
        crossed_effects: NDArray[np.float32] | None = None,
        crossed_scale: NDArray[np.float32] | None = None,
    ) -> tuple[int, int, int]: ...
