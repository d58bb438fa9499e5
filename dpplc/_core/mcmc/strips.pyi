from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.mcmc.provider import Rows

ROWS_PER_STRIP: int

def pack(
    X: NDArray[np.floating],
    positive: NDArray[np.uint8],
    offsets: NDArray[np.float32] | None,
    weights: NDArray[np.float32] | None,
    group: NDArray[np.int32],
    cursor: NDArray[np.int64],
    strips: NDArray[np.float32],
) -> None: ...

class ShardRows(Rows):
    def __init__(
        self,
        shards: Sequence[Any],
        n_groups: int,
        workers: WorkerPool,
        first_number: int = 0,
        crossed: tuple[int, ...] = (),
    ) -> None: ...
    def answer(
        self,
        kind: int,
        key: int,
        starts: NDArray[np.int64],
        members: NDArray[np.int32],
        parameter_of: NDArray[np.int32],
        parameters: NDArray[np.float32],
        effects: NDArray[np.float32] | None,
        out: NDArray[np.float64],
    ) -> None: ...
