from dpplc._core.mcmc.moves.reassign import Reassign
from dpplc._core.mcmc.sites import Sites

class Hop(Reassign):
    def __init__(self, sites: Sites, many_offered: float) -> None: ...
