from dpplc._core.partners import Partners
from dpplc._core.state import Move

class SplitMerge(Move):
    def __init__(self, partners: Partners, leaning_sweeps: float) -> None: ...
