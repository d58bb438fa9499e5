from dpplc._core.mcmc.partners import Partners
from dpplc._core.mcmc.state import Move

class SplitMerge(Move):
    def __init__(self, partners: Partners, leaning_sweeps: float, work_share: float) -> None: ...
