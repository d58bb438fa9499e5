from dpplc._core.rows import Rows
from dpplc._core.workspace import Workspace

class State(Workspace):
    d: int
    n_groups: int
    n_pieces: int
    def __init__(self, rows: Rows, key: int, concentration: float) -> None: ...
    def restore(self) -> None: ...

class Move(Workspace):
    def __init__(self, state: State) -> None: ...
