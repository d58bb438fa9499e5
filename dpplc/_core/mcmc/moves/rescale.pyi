from dpplc._core.mcmc.moves.base_measure import BaseMeasure
from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import Move

class Rescale(Move):
    def __init__(self, sites: Sites, measure: BaseMeasure) -> None: ...
