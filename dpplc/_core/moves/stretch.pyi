from dpplc._core.moves.base_measure import BaseMeasure
from dpplc._core.state import Move

class Stretch(Move):
    def __init__(self, measure: BaseMeasure) -> None: ...
