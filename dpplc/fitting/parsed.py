"""Fits the default model: several parses, and under each the posterior of each class."""

import math

import numpy as np

from dpplc.fitting.parses import Parse
from dpplc.fitting.plans import decided_codes, overruled
from dpplc.fitting.separable import separable_parses
from dpplc.fitting.training import Training
from dpplc.fitting.trees import tree_parses
from dpplc.model.ensemble import Ensemble, Member, Moments
from dpplc.options import FitOptions
from dpplc.sampling.plan import ChainPlan
from dpplc.seeds import child_seed

PARSERS = {"tree": tree_parses, "separable": separable_parses}
# Rows from which each (warm-up, draws) applies. More rows leave less variance to average over.
SWEEPS = ((20_000, (8, 20)), (0, (15, 32)))
# The other samplers move less in a sweep, and their sweeps cost less.
SLOW_THIN = 10


def fit_parsed(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Parse a sample of the rows, and draw each parse's posteriors from all of them."""
    parses, calibration = training.remembered(
        "parses",
        lambda: PARSERS[options.parser](training, options, child_seed(seed, 0)),
        {"parse": Parse},
    )

    def fit_member(number: int, code: int, parse: Parse) -> Member:
        posterior = training.posterior(
            parse.gate.route,
            parse.gate.n_groups,
            code,
            _plan(parse, training.n_rows, options),
            child_seed(seed, 1, number, code),
            f"parse {number + 1}, class {code + 1}",
            1 if options.n_chains == "auto" else options.n_chains,
            warp=parse.warp.transform,
        )
        return Member(parse.gate, Moments.of_draws(posterior), posterior, parse.warp)

    def fit_parse(number: int) -> list[Member]:
        pairs = zip(decided_codes(training), parses[number], strict=True)
        return [fit_member(number, code, parse) for code, parse in pairs]

    by_parse = training.map(fit_parse, range(len(parses)), partial=True)
    return Ensemble(training.n_features, tuple(zip(*by_parse, strict=True)), calibration)


def _plan(parse: Parse, n_rows: int, options: FitOptions) -> ChainPlan:
    n_warmup, n_draws = next(sweeps for least, sweeps in SWEEPS if n_rows >= least)
    # A few parses must make up the draws that eight would have between them.
    extra = math.ceil(4 / options.n_parses)
    thin = 1 if options.sampler == "auto" else SLOW_THIN
    plan = ChainPlan(
        n_warmup=n_warmup * extra * thin, n_draws=n_draws * extra, thin=thin, prior=parse.prior
    )
    return overruled(plan, options)
