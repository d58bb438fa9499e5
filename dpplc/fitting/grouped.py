"""Fits rows that come with their groups."""

import numpy as np

from dpplc.fitting.training import Training
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import given_member
from dpplc.options import FitOptions
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.seeds import child_seed


def fit_grouped(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Draw one posterior over the given groups for each class against the rest."""
    plan = chain_plan(options, n_warmup=100, n_draws=200)
    # There is no second parse to disagree with a stuck chain, so run several.
    n_chains = 4 if options.n_chains == "auto" else options.n_chains

    def fit_class(code: int) -> tuple[Member]:
        posterior = training.posterior(
            None,
            training.n_given_groups,
            code,
            plan,
            child_seed(seed, code),
            f"class {code}",
            n_chains,
        )
        return (given_member(posterior),)

    return Ensemble(training.n_features, tuple(training.map(fit_class, decided_codes(training))))


def decided_codes(training: Training) -> range:
    """Return the classes that need a posterior: the second of two, or each of more."""
    n_classes = len(training.class_counts)
    return range(1 if n_classes == 2 else 0, n_classes)


def chain_plan(options: FitOptions, *, n_warmup: int, n_draws: int) -> ChainPlan:
    """Return the plan that the options ask for, with these lengths where they say "auto"."""
    sigma, concentration = options.sigma, options.concentration
    prior = Prior(
        concentration=1.0 if concentration == "auto" else concentration,
        concentration_shape=2.0 if concentration == "auto" else None,
        slopes=Scale(0.5, 1.0) if sigma == "auto" else Scale(sigma),
        intercept=Scale(1.5, 1.0) if sigma == "auto" else Scale(sigma),
    )
    return ChainPlan(
        n_warmup=n_warmup if options.n_warmup == "auto" else options.n_warmup,
        n_draws=n_draws if options.n_draws == "auto" else options.n_draws,
        sampler=options.sampler,
        prior=prior,
    )
