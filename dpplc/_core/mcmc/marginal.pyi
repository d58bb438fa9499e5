from typing import Any

from dpplc._core.mcmc.provider import Rows
from dpplc._core.mcmc.sites import Sites

class MarginalRows(Rows):
    def __init__(self, rows: Rows, prior: Any) -> None: ...

class MarginalSites(Sites): ...
