"""Fits rows that come with their groups."""
# ruff: noqa: RUF009  (a Prior is frozen, so it can be a default)

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dpplc.features.encoding import Encoding
from dpplc.fitting.defaults import overruled
from dpplc.fitting.training import Training
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import given_member
from dpplc.options import FitOptions
from dpplc.partition.warp import Warp, base_columns
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.seeds import child_seed


@dataclass(frozen=True)
class GroupedDefaults:
    """The chains over given groups."""

    # Real groups are often small, so the prior expects few pieces and modest slopes. A scale for
    # each feature is automatic relevance determination. docs/groups.md has the data behind these.
    prior: Prior = Prior(
        concentration=1.5,
        concentration_shape=3.0,
        slopes=Scale(0.5, 1.0),
        feature_spread=1.0,
        intercept=Scale(1.5, 0.4),
    )
    # Small problems get the longest chains. Beyond this many values, the sweeps fall as one over
    # the root of the size.
    small_size: int = 100_000
    most_sweeps: int = 800
    fewest_sweeps: int = 80
    row_overhead: int = 10  # what a row costs apart from its features, in features
    fewest_warmup: int = 30  # leaves room for three refits of the sites
    most_draws: int = 300  # the model stores every draw, so longer chains are thinned
    slow_factor: int = 5  # the other samplers' sweeps are cheaper, and achieve less
    surveyed_rows: int = 5000  # enough to place the quantiles by which skew is judged
    unskewed: float = 0.95  # a feature is skewed if it correlates less with its normalised form
    comparable: float = 1.05  # the most that the normalised fit may lose, over the first's loss

    def plan(self, n_rows: int, n_features: int, options: FitOptions) -> tuple[ChainPlan, int]:
        """Return a chain's plan and the number of chains. ``n_rows`` is summed over posteriors.

        There is no second parse to disagree with a stuck chain, so there are always several.
        """
        share = min(1, self.small_size / (n_rows * (n_features + self.row_overhead))) ** 0.5
        n_sweeps = max(int(self.most_sweeps * share), self.fewest_sweeps)
        n_warmup = max(self.fewest_warmup, n_sweeps // 4)
        thin = -(-(n_sweeps - n_warmup) // self.most_draws)
        factor = 1 if options.sampler == "auto" else self.slow_factor
        plan = ChainPlan(
            n_warmup=factor * n_warmup,
            n_draws=(n_sweeps - n_warmup) // thin,
            thin=factor * thin,
            prior=self.prior,
        )
        n_chains = 4 if n_sweeps > self.fewest_sweeps else 2
        return overruled(
            plan, options
        ), n_chains if options.n_chains == "auto" else options.n_chains


GROUPED = GroupedDefaults()


def fit_grouped(
    training: Training, encoding: Encoding, options: FitOptions, seed: np.random.SeedSequence
) -> Ensemble:
    """Draw a posterior over the given groups for each class against the rest.

    That one is linear in the user's features, and is the one that is read. If some are skewed, a
    second is drawn with them quantile-normalised, and joins the predictions unless it fits clearly
    worse. Checkpoints know that one by the keys "evening" and "evened".
    """
    n_rows = training.n_rows * len(training.decided_codes)
    plan, n_chains = GROUPED.plan(n_rows, training.n_features, options)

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

        return training.map(fit_class, training.decided_codes)

    warp = None
    if options.sampler == "auto":  # no other computes the likelihood that compares the two fits
        (warp,) = training.remembered("evening", lambda: (_normalising_warp(training),))
    if warp is not None:
        training.expect(len(training.decided_codes))
    fits = [fit_classes(None)]
    if warp is not None:
        with suppress(KeyboardInterrupt):  # the training has noted it, and the first fit stands
            normalised = fit_classes(warp)
            if _loss(normalised) < GROUPED.comparable * _loss(fits[0]):
                fits.append(normalised)
    return Ensemble(training.n_features, tuple(zip(*fits, strict=True)))


def _normalising_warp(training: Training) -> Warp | None:
    """Return the warp that quantile-normalises the features, unless it would change them little."""
    X = training.sample(GROUPED.surveyed_rows).X
    _, warp = base_columns(X)
    before, after = X[:, warp.sources].astype(np.float64), warp.transform(X)
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    lengths = np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0)
    return warp if np.any((before * after).sum(axis=0) < GROUPED.unskewed * lengths) else None


def _loss(members: list[Member]) -> float:
    traces = (member.posterior.log_likelihood for member in members)
    return -sum(float(trace.mean()) for trace in traces if trace is not None)
