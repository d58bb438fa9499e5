from typing import Any

from numpy.typing import DTypeLike, NDArray

def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]: ...

class Workspace:
    def lasting(self) -> dict[str, NDArray[Any]]: ...
