from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import Move

class Reassign(Move):
    def __init__(self, sites: Sites) -> None: ...
