"""Fits the shared terms: on all of a sample for the model, and without each fold to judge by."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc._core.trees.backfitting import Backfitter, Component, TermKind
from dpplc.chunks import cut_rows
from dpplc.partition.forest.binning import BinnedRows, bin_feature, bin_pairs
from dpplc.partition.forest.folds import FoldedRows
from dpplc.partition.forest.holdout import HoldoutScorer
from dpplc.partition.forest.journal import Journal, step_name
from dpplc.partition.forest.settings import TermSettings
from dpplc.partition.terms import Terms
from dpplc.threads import Mapper

NO_TAPS = np.empty((0, 2), np.int32)
_ROWS_A_JOB = 2048

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """One class's terms, by key of the binned rows."""

    intercept: float
    values: Floats
    spreads: Floats  # the posterior variance of each value
    gain_variance: float
    variances: Floats  # of the prior, by term and `Component`


@dataclass(frozen=True, eq=False)
class FoldedTerms:
    """The terms without each fold in turn, and last with every row."""

    terms: list[Terms]
    kinds: NDArray[np.int32]  # by term
    shares: Floats  # of the rows, by key

    def held_out_sums(self, rows: FoldedRows, each: Mapper) -> NDArray[np.float32]:
        """Return the sums, by (class, held-out row), of terms that have not seen the row."""
        jobs = [
            (terms, fold[run])
            for terms, fold in zip(self.terms, rows.folds, strict=False)
            for run in cut_rows(len(fold), _ROWS_A_JOB)
        ]
        sums = each(lambda job: job[0].extend(rows.X[job[1]])[:, rows.X.shape[1] :], jobs)
        return np.ascontiguousarray(np.vstack(sums).T)

    def mean_of(self, values: NDArray[np.floating]) -> Floats:
        """Return each term's mean over the rows, of columns that have a value for each key."""
        return np.add.reduceat(values * self.shares[:, None], self.terms[-1].starts[:-1])

    def strengths(self, fold: int = -1) -> Floats:
        """Return the standard deviation over the rows of each (term, class), without a fold."""
        values = self.terms[fold].values
        return np.sqrt(np.maximum(self.mean_of(values**2) - self.mean_of(values) ** 2, 0))


def fit_terms(
    rows: FoldedRows,
    is_code: NDArray[np.bool_],
    scorer: HoldoutScorer,
    settings: TermSettings,
    each: Mapper,
    n_abreast: int = 1,
    journal: Journal | None = None,
) -> FoldedTerms:
    """Fit a term for each feature, and for pairs of categories if held-out rows find them useful.

    Pairs overlap so much that MacKay's update, which weighs each term alone, would shrink them to
    nothing. So they share one variance, which rises while the held-out rows clearly gain.
    """
    by_feature = each(partial(bin_feature, rows.X, is_code, settings), range(len(is_code)))
    singles = [
        term
        for terms, direction in zip(by_feature, rows.monotone, strict=True)
        for term in (terms[:1] if direction else terms)  # spikes cannot be monotone
    ]
    singles.sort(key=lambda term: term.kind)
    folds: list[int | None] = [*range(len(rows.folds)), None]
    fitter = _Fitter(rows, settings, each, journal)
    binned = BinnedRows(singles, len(rows.X))
    fits = fitter.fit(binned, folds)
    best = _folded(binned, fits)

    strongest = np.argsort(-best.strengths().max(axis=1), kind="stable")
    categories = [singles[t] for t in strongest if singles[t].kind == TermKind.LEVELS]
    pairs = bin_pairs(
        categories[: settings.most_paired], settings.most_pair_values // len(rows.signs), each
    )
    if not pairs:
        return best
    paired = BinnedRows(singles + pairs, len(rows.X))
    score, chosen = scorer.of_terms(best.held_out_sums(rows, each)), None
    # Only the winner needs its fit with every row, but idle threads can have each one ready.
    n_tried = len(folds) - (n_abreast < len(folds) * len(rows.signs))
    for total in settings.pair_variances:
        trial = fitter.refit(paired, folds[:n_tried], fits, total)
        found = scorer.of_terms(_folded(paired, trial).held_out_sums(rows, each))
        is_enough = chosen is not None or found.loss < (1 - settings.least_pair_gain) * score.loss
        if not (is_enough and found.beats(score, settings.pair_margin)):
            break
        score, chosen = found, (total, trial)
    if chosen is None:
        return best
    total, trial = chosen
    return _folded(paired, trial + fitter.refit(paired, folds[n_tried:], fits[n_tried:], total))


@dataclass(frozen=True)
class _Fitter:
    """Fits each class against the rest, without each of some folds. None is no fold."""

    rows: FoldedRows
    settings: TermSettings
    each: Mapper
    journal: Journal | None

    def fit(self, binned: BinnedRows, folds: Sequence[int | None]) -> list[list[AdditiveFit]]:
        """Learn the prior variances too."""
        hyperprior = np.tile([1.0, 1.0, 0.0], (len(TermKind), len(Component), 1))
        hyperprior[TermKind.CURVE] = self.settings.line, self.settings.rough, self.settings.smooth
        hyperprior[TermKind.LEVELS, :2] = self.settings.counts, self.settings.levels
        hyperprior[TermKind.SPIKES, Component.ROUGH] = self.settings.spikes
        hyperprior[:, :, 0] *= min(1, self.settings.guessed_terms / max(len(binned.kinds), 1))
        guesses = [[hyperprior[binned.kinds, :, 0]] * len(self.rows.signs)] * len(folds)
        return self._run("singles", binned, folds, guesses, hyperprior)

    def refit(
        self,
        paired: BinnedRows,
        folds: Sequence[int | None],
        fits: Sequence[Sequence[AdditiveFit]],
        total: float,
    ) -> list[list[AdditiveFit]]:
        """Keep the variances of these fits, and give the pairs that much between them."""
        n_pairs = int(np.count_nonzero(paired.kinds == TermKind.PAIR))
        added = np.tile([self.settings.counts.guess, total / n_pairs, 0.0], (n_pairs, 1))
        variances = [[np.vstack([fit.variances, added]) for fit in row] for row in fits]
        return self._run(f"pairs {total}", paired, folds, variances, None)

    def _run(
        self,
        name: str,
        binned: BinnedRows,
        folds: Sequence[int | None],
        variances: Sequence[Sequence[Floats]],
        hyperprior: Floats | None,
    ) -> list[list[AdditiveFit]]:
        def run(job: tuple[int, int]) -> AdditiveFit:
            signs, weights = self.rows.signs[job[1]], self.rows.weights_without(folds[job[0]])
            rate = (weights[signs > 0].sum(dtype=float) + 0.5) / (weights.sum(dtype=float) + 1)
            learned = np.array(variances[job[0]][job[1]], order="C")
            # For the last class to rise with a feature, its rivals must not.
            directions = self.rows.monotone[binned.sources[:, 0]]
            directions = directions if job[1] == width - 1 else -directions
            offsets = None if self.rows.offsets is None else self.rows.offsets[job[1]]
            start = ndtri(rate) if offsets is None else 0
            fitter = Backfitter(binned, signs, weights, learned, start, directions, offsets)
            fitter.run(self.settings.most_passes, self.settings.tolerance, hyperprior)
            return AdditiveFit(
                fitter.intercept, fitter.values, fitter.spreads, fitter.gain_variance, learned
            )

        def step(job: tuple[int, int]) -> AdditiveFit:
            if self.journal is None:
                return run(job)
            key = step_name(f"terms/{name}", folds[job[0]], job[1])
            return self.journal.remembered(key, partial(run, job), {"additive": AdditiveFit})

        width = len(self.rows.signs)
        fits = self.each(step, product(range(len(folds)), range(width)))
        return [fits[start : start + width] for start in range(0, len(fits), width)]


def _means(binned: BinnedRows, values: Floats) -> Floats:
    return np.add.reduceat(values * binned.shares, binned.starts[:-1])


def _folded(binned: BinnedRows, fits: Sequence[Sequence[AdditiveFit]]) -> FoldedTerms:
    def by_class(arrays: Sequence[Floats | float]) -> NDArray[np.float32]:
        return np.ascontiguousarray(np.array(arrays).T, np.float32)

    has_levels = (binned.kinds == TermKind.LEVELS) | (binned.kinds == TermKind.PAIR)
    terms = [
        Terms(
            n_curves=int(np.count_nonzero(binned.kinds == TermKind.CURVE)),
            sources=binned.sources,
            starts=binned.starts,
            keys=binned.keys,
            values=by_class([fit.values for fit in row]),
            intercepts=by_class([fit.intercept for fit in row]),
            taps=NO_TAPS,
            means=by_class([_means(binned, fit.values) for fit in row]),
            variances=by_class([fit.spreads for fit in row]),
            gain_variances=by_class([fit.gain_variance for fit in row]),
            unseen_variances=by_class(
                [has_levels * fit.variances[:, Component.ROUGH] for fit in row]
            ),
        )
        for row in fits
    ]
    return FoldedTerms(terms, binned.kinds, binned.shares)
