from typing import Any

from dpplc.array_types import Doubles

class RowScorer:
    def __init__(self, predictor: Any) -> None: ...
    def score(self, row: dict[Any, Any]) -> Doubles | None: ...
