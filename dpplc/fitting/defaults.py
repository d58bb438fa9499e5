"""What every way of fitting shares: which classes to draw, and how options overrule a plan."""

from dataclasses import replace

from dpplc.fitting.training import Training
from dpplc.options import FitOptions
from dpplc.sampling.plan import ChainPlan, Scale


def decided_codes(training: Training) -> range:
    """Return the classes that need a posterior: the second of two, or each of more."""
    n_classes = len(training.class_counts)
    return range(1 if n_classes == 2 else 0, n_classes)


def overruled(plan: ChainPlan, options: FitOptions) -> ChainPlan:
    """Return a default plan with each option that is not "auto" put in its place."""
    prior = plan.prior
    if options.sigma != "auto":
        fixed = Scale(options.sigma)
        prior = replace(prior, slopes=fixed, intercept=fixed, feature_spread=0.0, mean=None)
    if options.concentration != "auto":
        prior = replace(prior, concentration=options.concentration, concentration_shape=None)
    if options.n_warmup != "auto":
        plan = replace(plan, n_warmup=options.n_warmup)
    if options.n_draws != "auto":
        plan = replace(plan, n_draws=options.n_draws, thin=1)
    return replace(plan, prior=prior, sampler=options.sampler)
