from enum import IntEnum

class Extra(IntEnum):
    OFFSETS = 1
    WEIGHTS = 2

class Kind(IntEnum):
    LATENT = 0
    LIKELIHOOD = 1
    GRADIENT = 2
    LAPLACE = 3
    SITES = 4
    GRAM = 5
    BATCH = 6
    SUBSAMPLE = 7
    PANEL = 8
    LEVELS = 9
    LEVEL_ROWS = 10
    WHOLE_LIKELIHOOD = 11
    WHOLE_GRADIENT = 12

def scratch_size(d: int) -> int: ...
def width_of_sums(kind: int, d: int, n_levels: int = 0) -> int: ...
