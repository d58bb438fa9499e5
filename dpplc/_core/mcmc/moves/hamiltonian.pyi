from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import Move

class Hamiltonian(Move):
    def __init__(self, sites: Sites, n_leapfrogs: int, longest_step: float) -> None: ...
