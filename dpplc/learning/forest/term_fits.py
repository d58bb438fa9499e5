"""Runs the `Backfitter` for each class: against the rest or, of many classes, in one softmax."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtri

from dpplc._core.trees.backfitting import Backfitter, Component, TermKind
from dpplc.array_types import Doubles, Singles
from dpplc.learning.forest.binning import BinnedRows
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.journal import Journal, step_name
from dpplc.learning.forest.settings import TermSettings
from dpplc.predictor.link import LOGITS_A_PROBIT
from dpplc.threads import Mapper

_MOST_EXCESS = 2.0
# A pass over a softmax has at least so many steps, each on at most so many classes at once. Those
# are far apart in the classes' order, since neighbours are often rivals.
_FEWEST_STEPS, _MOST_ABREAST = 16, 16
_LARGEST_SCORE = 300.0  # in logs; its exponential and their sum stay finite


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """One class's terms, by key of the binned rows."""

    intercept: float
    values: Doubles
    spreads: Doubles  # the posterior variance of each value
    gain_variance: float
    start: "Start"  # for another fit


@dataclass(frozen=True, eq=False)
class Start:
    """Where a `Backfitter` starts."""

    variances: Doubles  # of the prior, by term and `Component`
    intercept: float | None = None  # with none, the terms start at zero
    coefficients: Doubles | None = None
    slopes: Doubles | None = None


_RECORDS = {"additive": AdditiveFit, "start": Start}
Fits = Sequence[AdditiveFit]  # by class


@dataclass(frozen=True)
class TermFitter:
    """Fits the classes without each fold, and then with every row.

    No fold starts from another's fit, which has seen its rows.
    """

    rows: FoldedRows
    settings: TermSettings
    each: Mapper
    journal: Journal | None

    def of_folds(self, binned: BinnedRows) -> list[Fits]:
        """Learn the prior variances too."""
        hyperprior, folds = self._hyperprior(binned), range(len(self.rows.folds))
        guesses = [Start(hyperprior[binned.kinds, :, 0])] * len(self.rows.signs)
        return self._run("singles", binned, dict.fromkeys(folds, guesses), hyperprior)

    def with_pairs(self, paired: BinnedRows, fits: Sequence[Fits], total: float) -> list[Fits]:
        """Keep the variances of the folds' fits, and give the pairs that much between them.

        They share it evenly at first, and then as the last fit found them to need it.
        """
        (pairs,) = np.nonzero(paired.kinds == TermKind.PAIR)
        first, n_keys = paired.starts[pairs[0]], np.diff(paired.starts)[pairs].sum()

        def widened(fit: AdditiveFit) -> Start:
            old, places = fit.start, [pairs[0]] * len(pairs)
            assert old.coefficients is not None and old.slopes is not None
            if len(old.slopes) == len(paired.kinds):
                return self._shared(paired, fit, total)
            own = self.settings.counts.guess, total / len(pairs), 0
            keyed = np.insert(old.coefficients, first, np.zeros(n_keys))
            variances = np.insert(old.variances, places, own, 0)
            return Start(variances, old.intercept, keyed, np.insert(old.slopes, places, 0))

        starts = {fold: [widened(fit) for fit in own] for fold, own in enumerate(fits)}
        return self._run(f"pairs {total}", paired, dict(starts.items()), None)

    def of_every_row(self, binned: BinnedRows, fold_fits: Fits, total: float) -> Fits:
        """Go on from a fold's fits. Learn the variances afresh, or how pairs share a total."""
        starts = [self._shared(binned, fit) if total else fit.start for fit in fold_fits]
        hyperprior = None if total else self._hyperprior(binned)
        return self._run(f"all {total}", binned, {None: starts}, hyperprior)[0]

    def _shared(self, paired: BinnedRows, fit: AdditiveFit, total: float | None = None) -> Start:
        """Share a total, by default the fit's own, among its pairs by MacKay's update."""
        assert fit.start.coefficients is not None
        is_pair, variances = paired.kinds == TermKind.PAIR, fit.start.variances.copy()
        own, pooling = variances[:, Component.ROUGH], self.settings.pair_pooling
        by_key = fit.start.coefficients**2, 1 - fit.spreads / own.repeat(np.diff(paired.starts))
        squares, fixed = (
            np.add.reduceat(part, paired.starts[:-1])[is_pair].clip(1e-12) for part in by_key
        )
        updated = (squares + pooling * squares.sum() / fixed.sum()) / (fixed + pooling)
        own[is_pair] = updated / updated.sum() * (total or own[is_pair].sum())
        return replace(fit.start, variances=variances)

    def _hyperprior(self, binned: BinnedRows) -> Doubles:
        hyperprior = np.tile([1.0, 1.0, 0.0], (len(TermKind), len(Component), 1))
        hyperprior[TermKind.CURVE] = self.settings.line, self.settings.rough, self.settings.smooth
        hyperprior[TermKind.LEVELS, :2] = self.settings.counts, self.settings.levels
        hyperprior[TermKind.SPIKES, Component.ROUGH] = self.settings.spikes
        hyperprior[:, :, 0] *= min(1, self.settings.guessed_terms / max(len(binned.kinds), 1))
        return hyperprior

    def _run(
        self,
        name: str,
        binned: BinnedRows,
        starts: dict[int | None, list[Start]],
        hyperprior: Doubles | None,
    ) -> list[Fits]:
        """Fit without each of some folds. None is no fold."""
        rows, width = self.rows, len(self.rows.signs)
        weights = {fold: rows.weights_without(fold) for fold in starts}

        def remembered(compute: Callable[[], Any], *job: int | None) -> Any:
            key = step_name(f"terms/{name}", *job)
            return self.journal.remembered(key, compute, _RECORDS) if self.journal else compute()

        def alone(fold: int | None, k: int) -> AdditiveFit:
            offsets = None if rows.offsets is None else rows.offsets[k]
            how = rows.monotone[k, binned.sources[:, 0]], offsets
            fitter, variances = _started(
                binned, rows.signs[k], weights[fold], starts[fold][k], *how
            )
            fitter.run(self.settings.most_passes, self.settings.tolerance, hyperprior)
            return _result(fitter, variances)

        def together(fold: int | None) -> Fits:
            return self._softmax(binned, weights[fold], starts[fold], hyperprior)

        if (
            width >= self.settings.softmax_classes
            and rows.offsets is None
            and not rows.monotone.any()
        ):
            return self.each(lambda fold: remembered(partial(together, fold), fold), starts)
        jobs = product(starts, range(width))
        fits = self.each(lambda job: remembered(partial(alone, *job), *job), jobs)
        return [fits[first : first + width] for first in range(0, len(fits), width)]

    def _softmax(
        self, binned: BinnedRows, weights: Singles, starts: list[Start], hyperprior: Doubles | None
    ) -> Fits:
        """Take a pass for a few classes at a time, given the others, until they settle.

        A softmax is the same whatever is added to all its scores. What is added here makes each
        class's sum as near as it can be to a margin against the rest, as the trees expect.
        """
        signs, settings, starts, fits = self.rows.signs, self.settings, list(starts), {}
        classes, scores, moves = range(len(signs)), np.empty_like(signs), np.empty(len(signs))
        n_steps = -(-len(signs) // int(np.clip(len(signs) // _FEWEST_STEPS, 1, _MOST_ABREAST)))
        counts = np.bincount(self.rows.codes, weights, len(signs)) + 0.01 * weights.mean()
        for k, start in enumerate(starts):
            if start.intercept is None:
                starts[k] = replace(start, intercept=np.log(counts[k]) / LOGITS_A_PROBIT)

        def begin(k: int) -> None:
            scores[k] = _started(binned, signs[k], weights, starts[k])[0].started_margins()

        def odds(score: Singles) -> Doubles:
            return np.exp(
                (LOGITS_A_PROBIT * score).clip(-_LARGEST_SCORE, _LARGEST_SCORE), dtype=np.float64
            )

        def rivals(total: Doubles, own: Doubles) -> Singles:
            return (np.log(np.maximum(total - own, 1e-14 * total)) / LOGITS_A_PROBIT).astype("f4")

        def step(total: Doubles, k: int) -> tuple[Doubles, Doubles]:
            own = odds(scores[k])
            offsets = -rivals(total, own)
            how = None, offsets, LOGITS_A_PROBIT
            fitter, variances = _started(binned, signs[k], weights, starts[k], *how)
            moves[k] = fitter.run(1, 0, hyperprior)
            # A step can overshoot so far that a rare class would take the others' rows. Its
            # intercept then falls, until it has only some times as many as it should.
            new = odds(score := fitter.margins - offsets)
            gain = min(_MOST_EXCESS * counts[k] / (weights @ (new / total)), 1)
            shift = float(np.log(gain)) / LOGITS_A_PROBIT
            fits[k], scores[k] = _result(fitter, variances, shift), score + shift
            starts[k] = fits[k].start
            return own, gain * new

        self.each(begin, classes)
        for _ in range(settings.softmax_passes):
            total = sum(map(odds, scores), np.zeros(len(weights)))
            for first in range(n_steps):
                for old, new in self.each(partial(step, total), classes[first::n_steps]):
                    total = np.maximum(total - old, 0) + new
            if moves.mean() < settings.softmax_tolerance:
                break
        truth = scores[self.rows.codes, np.arange(len(weights))]
        sides = np.resize(np.array([1, -1], np.float32), len(weights))
        offsets = np.where(sides > 0, truth, rivals(total, odds(truth)))
        hyperprior = self._hyperprior(binned)
        start = Start(hyperprior[binned.kinds, :, 0], -float(offsets.mean()))
        common, _ = _started(binned, sides, weights, start, None, offsets)
        common.run(settings.most_passes, settings.tolerance, hyperprior)
        return [
            replace(
                fit, intercept=fit.intercept + common.intercept, values=fit.values + common.values
            )
            for fit in map(fits.__getitem__, classes)
        ]


def _started(
    binned: BinnedRows,
    signs: Singles,
    weights: Singles,
    start: Start,
    directions: Any = None,
    offsets: Singles | None = None,
    logits: float = 0,
) -> tuple[Backfitter, Doubles]:
    """Return a fitter, and the variances that it will update."""
    intercept, variances = start.intercept or 0, start.variances.copy()
    if start.intercept is None and offsets is None:
        intercept = ndtri(
            (weights[signs > 0].sum(dtype=float) + 0.5) / (weights.sum(dtype=float) + 1)
        )
    earlier = None if start.slopes is None else start
    how = intercept, directions, offsets
    return Backfitter(
        binned, signs, weights, variances, *how, logits=logits, start=earlier
    ), variances


def _result(fitter: Backfitter, variances: Doubles, shift: float = 0) -> AdditiveFit:
    intercept = fitter.intercept + shift
    start = Start(variances, intercept, fitter.coefficients, fitter.slopes)
    return AdditiveFit(intercept, fitter.values, fitter.spreads, fitter.gain_variance, start)
