from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import Move

class Independence(Move):
    def __init__(self, sites: Sites, tolerance: float) -> None: ...
