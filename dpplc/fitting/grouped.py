"""Fits rows that come with their groups."""

from contextlib import suppress

import numpy as np

from dpplc.fitting.defaults import GROUPED
from dpplc.fitting.training import Training
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import given_member
from dpplc.options import FitOptions
from dpplc.partition.warp import Warp, base_columns
from dpplc.seeds import child_seed


def fit_grouped(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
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
