"""The paper's sampler, corrected, with none of our compiled code: to read, and to time against.

Both backends work on rows a = ±x, signed by their label. Then every z is positive, and
S_j = X_jᵀX_j and b_j = X_jᵀz_j are unchanged. Offsets are signed alike, and b_j then sums z less
its offset.
"""

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Floats
from dpplc.errors import Error
from dpplc.sampling.plan import SINGULAR, ChainPlan
from dpplc.sampling.posterior import DrawBuffer
from dpplc.sampling.reference.loops import LoopChain
from dpplc.sampling.reference.vectorised import VectorChain
from dpplc.seeds import child_seed, stream_key

BACKENDS = ("numpy", "python")


def signed_groups(
    X: Floats,
    positive: NDArray[np.bool_],
    group: NDArray[np.integer],
    n_groups: int = 0,
) -> list[Floats]:
    """Return each group's rows, times their label's sign."""
    order = np.argsort(group, kind="stable")
    signed = X[order] * np.where(positive[order], 1.0, -1.0)[:, None]
    return np.split(signed, np.cumsum(np.bincount(group, minlength=n_groups))[:-1])


def start_chain(
    backend: str,
    groups: list[Floats],
    plan: ChainPlan,
    key: int,
    offsets: list[Floats] | None = None,
) -> LoopChain | VectorChain:
    """Return a chain that starts, as the compiled paper sampler does, with zero weights."""
    settings = (plan.prior.slopes.median, plan.prior.concentration, plan.init == "together", key)
    try:
        if backend == "numpy":
            return VectorChain(groups, offsets, *settings)
        listed = None if offsets is None else [values.tolist() for values in offsets]
        return LoopChain([rows.tolist() for rows in groups], listed, *settings)
    except (ArithmeticError, np.linalg.LinAlgError):
        raise Error(SINGULAR) from None


def fill_draws(
    draws: DrawBuffer,
    backend: str,
    groups: list[Floats],
    offsets: list[Floats] | None,
    plan: ChainPlan,
    seed: np.random.SeedSequence,
) -> None:
    """Run each chain that ``draws`` has room for."""
    draws.by_draw["concentration"][:] = plan.prior.concentration
    draws.by_draw["base_scale"][:] = plan.prior.slopes.median
    for number, assignments in enumerate(draws.by_draw["assignments"]):
        chain = start_chain(backend, groups, plan, stream_key(child_seed(seed, number)), offsets)
        for _ in range(plan.n_warmup):
            chain.sweep()
        for assignment in assignments:
            for _ in range(plan.thin):
                chain.sweep()
            piece_of = list(map(int, chain.piece_of))
            pieces = {piece: i for i, piece in enumerate(dict.fromkeys(piece_of))}
            assignment[:] = [pieces[piece] for piece in piece_of]
            draws.keep(number, 1, np.array([chain.weights[piece] for piece in pieces]))
