from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import Move

class Batched(Move):
    def __init__(self, sites: Sites, least_share: float) -> None: ...
