import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpplc.model.model import Model
from dpplc.options import RandomState

API_VERSION: int

class Scorer:
    def __init__(self, model: Model) -> None: ...
    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def levels(self) -> dict[str, tuple[str, ...]]: ...
    def score(
        self, rows: ArrayLike, *, group_codes: ArrayLike | None = None
    ) -> NDArray[np.float64]: ...

def uniform(n: int, *, seed: int, index: int = 0) -> NDArray[np.float64]: ...
def normal(n: int, *, seed: int, index: int = 0) -> NDArray[np.float64]: ...
def truncated_normal(
    means: ArrayLike, positive: ArrayLike = True, *, random_state: RandomState = None
) -> NDArray[np.float64]: ...
def cholesky_update(L: ArrayLike, x: ArrayLike) -> NDArray[np.float64]: ...
def cholesky_downdate(L: ArrayLike, x: ArrayLike) -> NDArray[np.float64]: ...
def gamma_weights(
    gram: ArrayLike,
    shift: ArrayLike,
    weights: ArrayLike,
    counts: ArrayLike,
    *,
    sigma: float = 1.0,
    concentration: float = 1.0,
) -> NDArray[np.float64]: ...
