"""From a user's ``random_state`` to independent, named seeds."""

import numpy as np

from dpplc.options import RandomState


def root_seed(random_state: RandomState) -> np.random.SeedSequence:
    """Return the seed of a whole call. A generator is advanced; None takes fresh entropy."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return np.random.SeedSequence(int.from_bytes(random_state.bytes(16), "little"))
    return np.random.SeedSequence(random_state)


def child_seed(seed: np.random.SeedSequence, *path: int) -> np.random.SeedSequence:
    """Return the descendant at ``path``. Unlike ``spawn``, this does not depend on call order."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *path))


def stream_key(seed: np.random.SeedSequence) -> int:
    """Return the 64-bit key of a compiled stream."""
    return int(seed.generate_state(1, np.uint64)[0])
