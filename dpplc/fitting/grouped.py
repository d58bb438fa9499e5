"""Fits rows that come with their groups."""

from contextlib import suppress

import numpy as np

from dpplc.fitting.defaults import decided_codes, overruled
from dpplc.fitting.training import Training
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import given_member
from dpplc.options import FitOptions
from dpplc.partition.warp import Warp, base_columns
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

_SURVEYED_ROWS = 5000
_STRAIGHT = 0.95  # a feature is skewed if its correlation with its evened form is less
_COMPARABLE = 1.05  # the most that the evened fit may lose, as a multiple of the first's loss


def fit_grouped(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Draw a posterior over the given groups for each class against the rest.

    That one is linear in the user's features, and is the one that is read. If some are skewed, a
    second is drawn with them evened out, and joins the predictions unless it fits clearly worse.
    """
    plan, n_chains = _plan(training, options)

    def fit_classes(warp: Warp | None) -> list[Member]:
        def fit_class(code: int) -> Member:
            posterior = training.posterior(
                None,
                training.n_given_groups,
                code,
                plan,
                child_seed(seed, code, int(warp is not None)),
                f"{'' if warp is None else 'evened, '}class {code + 1}",
                n_chains,
                warp=None if warp is None else warp.transform,
            )
            return given_member(posterior, warp)

        return training.map(fit_class, decided_codes(training))

    warp = None
    if options.sampler == "auto":  # no other computes the likelihood that compares the two fits
        (warp,) = training.remembered("evening", lambda: (_evening(training),))
    if warp is not None:
        training.expect(len(decided_codes(training)))
    fits = [fit_classes(None)]
    if warp is not None:
        with suppress(KeyboardInterrupt):  # the training has noted it, and the first fit stands
            evened = fit_classes(warp)
            if _loss(evened) < _COMPARABLE * _loss(fits[0]):
                fits.append(evened)
    return Ensemble(training.n_features, tuple(zip(*fits, strict=True)))


def _evening(training: Training) -> Warp | None:
    """Return the warp that evens out the features, unless it would change them little."""
    X = training.sample(_SURVEYED_ROWS).X
    _, warp = base_columns(X)
    before, after = X[:, warp.sources].astype(np.float64), warp.transform(X)
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    lengths = np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0)
    return warp if np.any((before * after).sum(axis=0) < _STRAIGHT * lengths) else None


def _loss(members: list[Member]) -> float:
    traces = (member.posterior.log_likelihood for member in members)
    return -sum(float(trace.mean()) for trace in traces if trace is not None)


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
