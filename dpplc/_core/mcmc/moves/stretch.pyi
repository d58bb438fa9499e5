from dpplc._core.mcmc.moves.base_measure import BaseMeasure
from dpplc._core.mcmc.state import Move

class Stretch(Move):
    def __init__(self, measure: BaseMeasure) -> None: ...
