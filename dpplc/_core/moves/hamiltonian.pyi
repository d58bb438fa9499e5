from dpplc._core.sites import Sites
from dpplc._core.state import Move

class Hamiltonian(Move):
    def __init__(self, sites: Sites) -> None: ...
