from typing import Any

from dpplc._core.mcmc.state import Move, State

class Concentration(Move):
    def __init__(self, state: State, prior: Any) -> None: ...
