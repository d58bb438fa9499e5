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
    order: NDArray[np.int64],
    strips: NDArray[np.float32],
) -> None: ...

class StripRows(Rows):
    def __init__(
        self,
        strips: NDArray[np.float32],
        sizes: NDArray[np.int64],
        shard: int,
        workers: WorkerPool,
        extras: int = 0,
    ) -> None: ...
    def answer(
        self,
        kind: int,
        key: int,
        starts: NDArray[np.int64],
        members: NDArray[np.int32],
        parameter_of: NDArray[np.int32],
        parameters: NDArray[np.float32],
        out: NDArray[np.float64],
    ) -> None: ...
