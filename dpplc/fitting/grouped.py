"""Fits rows that come with their groups."""

import numpy as np

from dpplc.fitting.plans import decided_codes, overruled
from dpplc.fitting.training import Training
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import given_member
from dpplc.options import FitOptions
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.seeds import child_seed

_PRIOR = Prior(
    concentration=1.5,
    concentration_shape=3.0,
    slopes=Scale(0.5, 1.0),
    feature_spread=1.0,
    intercept=Scale(1.5, 0.4),
)

# Small problems get the longest chains. Beyond this many values, the sweeps fall as one over
# the root of the size.
_SMALL = 100_000
_MOST_SWEEPS, _FEWEST_SWEEPS = 800, 80
_MOST_DRAWS = 300
_ROW_OVERHEAD = 10  # what a row costs apart from its features, in features
_SLOW_SAMPLER_FACTOR = 5  # the other samplers' sweeps are cheaper, and achieve less


def fit_grouped(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Draw one posterior over the given groups for each class against the rest."""
    plan, n_chains = _plan(training, options)

    def fit_class(code: int) -> tuple[Member]:
        posterior = training.posterior(
            None,
            training.n_given_groups,
            code,
            plan,
            child_seed(seed, code),
            f"class {code + 1}",
            n_chains,
        )
        return (given_member(posterior),)

    return Ensemble(training.n_features, tuple(training.map(fit_class, decided_codes(training))))


def _plan(training: Training, options: FitOptions) -> tuple[ChainPlan, int]:
    """Return a chain's plan and the number of chains.

    There is no second parse to disagree with a stuck chain, so there are always several.
    """
    size = training.n_rows * (training.n_features + _ROW_OVERHEAD) * len(decided_codes(training))
    n_sweeps = max(int(_MOST_SWEEPS * min(1, _SMALL / size) ** 0.5), _FEWEST_SWEEPS)
    n_warmup = max(30, n_sweeps // 4)
    thin = -(-(n_sweeps - n_warmup) // _MOST_DRAWS)
    factor = 1 if options.sampler == "auto" else _SLOW_SAMPLER_FACTOR
    plan = ChainPlan(
        n_warmup=factor * n_warmup,
        n_draws=(n_sweeps - n_warmup) // thin,
        thin=factor * thin,
        prior=_PRIOR,
    )
    n_chains = 4 if n_sweeps > _FEWEST_SWEEPS else 2
    return overruled(plan, options), n_chains if options.n_chains == "auto" else options.n_chains
