from typing import Any

from dpplc.array_types import Doubles, Floats, Indices, Singles

def tree_shares(gate: Any, X: Singles) -> tuple[Indices, Indices, Doubles]: ...
def drawn_votes(
    X: Singles, rows: Indices, groups: Indices, shares: Doubles, weights: Floats, offsets: Doubles
) -> Doubles: ...
