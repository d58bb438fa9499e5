from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from dpplc._core.kernels.workspace import Workspace

LARGE_ROWS_A_COLUMN: int

class Status(IntEnum):
    OK = 0
    ROWS_FAILED = 1
    SINGULAR = 2

class Rows(Workspace):
    d: int
    n_groups: int
    extras: int
    cancelled: bool
    failure: BaseException | None

class SmallGroupRows(Rows):
    def __init__(self, rows: Rows) -> None: ...

class PythonRows(Rows):
    def __init__(
        self,
        sizes: NDArray[np.int64],
        d: int,
        answer: Callable[..., NDArray[np.float64]],
        extras: int = 0,
        crossed: tuple[int, ...] = (),
    ) -> None: ...
