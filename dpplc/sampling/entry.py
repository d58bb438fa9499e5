"""``sample_posterior``: the sampler alone, on rows as they are given."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc import options
from dpplc.errors import Error
from dpplc.posterior import Posterior
from dpplc.sampling.chains import draw_posterior
from dpplc.sampling.draws import Draws
from dpplc.sampling.inputs import check_rows
from dpplc.sampling.plan import INITS, ChainPlan, Prior, Scale
from dpplc.sampling.reference import driver
from dpplc.sampling.rows import MemoryRows, pack_rows
from dpplc.seeds import root_seed
from dpplc.threads import count_threads

_MOST_CHAINS = 100_000


def sample_posterior(
    X: Any,
    y: Any,
    group_ids: Any,
    *,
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
    backend = options.check_choice("backend", backend, ("compiled", *driver.BACKENDS))
    n_chains = options.check_count("n_chains", n_chains, most=_MOST_CHAINS)
    n_threads = count_threads(options.check_n_jobs("n_jobs", n_jobs))
    seed = root_seed(options.check_random_state("random_state", random_state))
    X, positive, group = check_rows(X, y, group_ids)
    if backend != "compiled":
        return _run_reference(
            backend, driver.signed_groups(X, positive, group), plan, seed, n_chains
        )
    n_groups = int(group.max()) + 1
    rows = MemoryRows([pack_rows(X, positive, group, n_groups, intercept=False)], n_groups)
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
    groups: list[NDArray[np.floating]],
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
    draws = Draws(n_chains, plan.n_draws, sizes, groups[0].shape[1])
    try:
        driver.fill_draws(draws, backend, groups, plan, seed)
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
        warnings.warn(
            "Sampling was interrupted. The posterior holds the draws kept so far.", stacklevel=4
        )
