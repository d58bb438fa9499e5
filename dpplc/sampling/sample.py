"""``sample_posterior``: the sampler alone, on rows as they are given."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc import options
from dpplc.array_types import Floats, Singles
from dpplc.errors import Error, needing_memory, warn
from dpplc.features.group_ids import encode_groups
from dpplc.features.table import check_length
from dpplc.features.weights import ALL_ZERO, check_weights
from dpplc.readers.arrays import is_sparse
from dpplc.readers.inputs import as_column, as_ids
from dpplc.sampling import reference
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import INITS, ChainPlan, Prior, Scale
from dpplc.sampling.posterior import DrawBuffer, Posterior
from dpplc.sampling.shards import MemoryRows, pack_rows
from dpplc.seeds import root_seed
from dpplc.threads import count_threads

_MOST_CHAINS = 100_000


MOST_COLUMNS = 10_000  # a group's precision matrix then takes 400 MB
# Margins are squared and summed in float32, which these must not overflow.
LARGEST_VALUE = 1e12
# Φ is 0 or 1 long before this. Further out, float32 would lose wᵀx beside the offset.
LARGEST_OFFSET = 1e3


@needing_memory("Sampling ran out of memory. Ask for fewer draws, chains, groups or columns.")
def sample_posterior(
    X: Any,
    y: Any,
    group_ids: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    sigma: float | options.Auto = 1.0,
    concentration: float | options.Auto = 1.0,
    sampler: str = "auto",
    backend: str = "compiled",
    init: str = "auto",
    n_draws: int = 1000,
    n_warmup: int = 500,
    thin: int = 1,
    n_chains: int = 1,
    n_jobs: int | None = None,
    random_state: options.RandomState = None,
) -> Posterior:
    """Draw from the posterior of the groups' probit weights under a Dirichlet process.

    ``X`` is used as given, with no scaling and no intercept. Ctrl-C returns the draws so far,
    with a warning.

    Parameters
    ----------
    X : array_like of shape (n, d)
        Finite numbers. The compiled backend rounds them to float32.
    y : array_like of shape (n,)
        Labels, each 0 or 1.
    group_ids : array_like of shape (n,)
        Each row's group: strings, numbers, dates or tuples of them.
    sample_weight : array_like of shape (n,), optional
        The power to which each row's likelihood is raised: 2 counts as two rows, and 0 as none.
        Only the compiled "auto" sampler takes weights other than 0 and 1.
    offset : array_like of shape (n,), optional
        A known part of each row's margin: P(y = 1) = Φ(offset + wᵀx).
    sigma : float or "auto"
        The base measure is N(0, σ²I). "auto" learns σ, with log σ ~ N(0, 1).
    concentration : float or "auto"
        λ; a larger one expects more pieces. "auto" learns it, with λ ~ Exponential(1).
    sampler : {"auto", "paper", "collapsed"}
        All have the same posterior, and "auto" explores it much the fastest.
    backend : {"compiled", "numpy", "python"}
        The last two run the paper's sampler, with fixed σ and λ, on one thread of their own.
    init : {"auto", "together", "apart"}
        The first partition. "auto" merges groups by their evidence for the compiled "auto"
        sampler, and is "apart" for the others.
    n_draws : int
        Draws that each chain keeps.
    n_warmup : int
        Sweeps that each chain discards first. The "auto" sampler tunes itself on them.
    thin : int
        Sweeps for each draw.
    n_chains : int
        Independent chains.
    n_jobs : int, optional
        Threads; by default, one for each core. The draws do not depend on it.
    random_state : int or numpy.random.Generator, optional
        The seed.

    Returns
    -------
    Posterior

    Raises
    ------
    Error
        If the data or an option is not valid.
    """
    plan = ChainPlan(
        sampler=options.check_choice("sampler", sampler, options.SAMPLERS),
        prior=_prior(sigma, concentration),
        init=options.check_choice("init", init, INITS),
        n_draws=options.check_count("n_draws", n_draws),
        n_warmup=options.check_count("n_warmup", n_warmup, least=0),
        thin=options.check_count("thin", thin),
    )
    backend = options.check_choice("backend", backend, ("compiled", *reference.BACKENDS))
    n_chains = options.check_count("n_chains", n_chains, most=_MOST_CHAINS)
    n_threads = count_threads(options.check_n_jobs("n_jobs", n_jobs))
    seed = root_seed(options.check_random_state("random_state", random_state))
    X, positive, group = check_rows(X, y, group_ids)
    n_groups = int(group.max()) + 1
    offsets = None if offset is None else _offsets(offset, len(X))
    weights = None if sample_weight is None else _weights(sample_weight, len(X))
    if weights is not None and not weights.all():
        # A group that loses all its rows keeps its place, and follows the prior.
        kept = weights > 0
        X, positive, group, weights = X[kept], positive[kept], group[kept], weights[kept]
        offsets = None if offsets is None else offsets[kept]
    if backend != "compiled":
        if weights is not None and (weights != 1).any():
            raise Error(
                f"backend={backend!r} runs the paper's sampler, which cannot take weights. "
                'Use backend="compiled", or repeat the rows.'
            )
        signed = partial(reference.signed_groups, positive=positive, group=group, n_groups=n_groups)
        shifts = None if offsets is None else [part[:, 0] for part in signed(offsets[:, None])]
        return _run_reference(backend, signed(X), shifts, plan, seed, n_chains)
    shard = pack_rows(
        X, positive, group, n_groups, intercept=False, offsets=offsets, weights=weights
    )
    rows = MemoryRows([shard], n_groups)
    return draw_posterior(
        rows, plan, seed, n_chains=n_chains, n_threads=n_threads, watcher=_InterruptWarner()
    )


def _prior(sigma: Any, concentration: Any) -> Prior:
    checked = options.FitOptions(sigma=sigma, concentration=concentration)
    sigma, concentration = checked.sigma, checked.concentration
    return Prior(
        slopes=Scale(1.0, 1.0) if sigma == "auto" else Scale(sigma),
        concentration=1.0 if concentration == "auto" else concentration,
        concentration_shape=1.0 if concentration == "auto" else None,
    )


def _run_reference(
    backend: str,
    groups: list[Floats],
    offsets: list[Floats] | None,
    plan: ChainPlan,
    seed: np.random.SeedSequence,
    n_chains: int,
) -> Posterior:
    if plan.sampler == "collapsed" or plan.prior.learns_base or plan.prior.concentration_shape:
        raise Error(
            f"backend={backend!r} runs the paper's sampler with a fixed sigma and concentration. "
            'Use backend="compiled" for sampler="collapsed", or to learn either.'
        )
    sizes = np.array([len(rows) for rows in groups], np.int64)
    draws = DrawBuffer(n_chains, plan.n_draws, sizes, groups[0].shape[1])
    try:
        reference.fill_draws(draws, backend, groups, offsets, plan, seed)
    except KeyboardInterrupt:
        if not any(draws.counts):
            raise
        _InterruptWarner().interrupted()
    return draws.posterior()


class _InterruptWarner:
    """A watcher that only tells the user of Ctrl-C."""

    def resume(self, chain: int) -> None:
        """Every chain starts afresh."""

    def advance(self, chain: int, n_sweeps: int, snapshot: Callable[[], Any]) -> None:
        """Nothing is shown or saved."""

    def interrupted(self) -> None:
        warn(UserWarning("Sampling was interrupted. The posterior holds the draws kept so far."))


def check_rows(
    X: Any, y: Any, group_ids: Any
) -> tuple[Floats, NDArray[np.bool_], NDArray[np.int32]]:
    """Return X as floats, not copied if it already is, whether y is 1, and the groups' numbers."""
    X = _numbers("X", X)
    if X.ndim != 2:
        raise Error(f"X must have two dimensions, rows and columns; its shape is {X.shape}.")
    if X.size == 0:
        raise Error(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
    if X.shape[1] > MOST_COLUMNS:
        raise Error(f"X has {X.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if not max(-X.min(), X.max()) <= LARGEST_VALUE:
        _refuse_value(X)
    positive = _labels(y, len(X))
    if group_ids is None:
        raise Error("group_ids is None. Give each row's group, or zeros for a single group.")
    return X, positive, encode_groups(as_ids(group_ids), len(X))[1]


def _numbers(name: str, values: Any) -> Floats:
    if is_sparse(values) or np.ma.is_masked(values):
        raise Error(f"{name} must be a dense array with no masked values.")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype in (np.float32, np.float64):
            return np.require(array, requirements="A")
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as cause:
        raise Error(f"{name} must be an array of real numbers: {cause}.") from None


def _refuse_value(X: Floats) -> None:
    row, column = np.unravel_index(np.argmin(np.abs(X) <= LARGEST_VALUE), X.shape)
    value, place = X[row, column], f"in row {row}, column {column} (counting from 0)"
    if np.isnan(value):
        raise Error(f"X has a missing value (NaN) {place}. Fill it in, or use dpplc.fit.")
    if np.isinf(value):
        raise Error(f"X has an infinite value {place}. Every value must be finite.")
    raise Error(f"X has {value:g} {place}, and the limit is ±{LARGEST_VALUE:g}. Scale the columns.")


def _by_row(name: str, noun: str, values: Any, n_rows: int) -> Floats:
    array = _numbers(name, values)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise Error(f"{name} must have one {noun} a row; its shape is {array.shape}.")
    check_length(name, len(array), n_rows)
    return array.ravel()


def _offsets(offset: Any, n_rows: int) -> Floats:
    offsets = _by_row("offset", "number", offset, n_rows)
    (others,) = np.nonzero(~(np.abs(offsets) <= LARGEST_OFFSET))
    if len(others):
        raise Error(
            f"offset is {offsets[others[0]]:g} in row {others[0]} (counting from 0). It must be a "
            f"number on the probit scale, within ±{LARGEST_OFFSET:g}."
        )
    return offsets


def _weights(sample_weight: Any, n_rows: int) -> Singles:
    weights = check_weights(as_column(sample_weight, "sample_weight"), n_rows)
    if not weights.any():
        raise Error(ALL_ZERO)
    return weights


def _labels(y: Any, n_rows: int) -> NDArray[np.bool_]:
    labels = _by_row("y", "label", y, n_rows)
    (others,) = np.nonzero((labels != 0) & (labels != 1))
    if len(others):
        raise Error(
            f"y must be 0 or 1, but is {labels[others[0]]:g} in row {others[0]} (counting from 0). "
            "dpplc.fit takes any labels."
        )
    return labels == 1
