from dpplc._core.kernels.workspace import Workspace
from dpplc._core.mcmc.sites import Sites
from dpplc.array_types import Doubles

class Factors(Workspace):
    def __init__(self, sites: Sites) -> None: ...
    def solve(self, vectors: Doubles) -> bool: ...
