"""Credible intervals of probabilities, from the draws themselves."""

import numbers
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from dpplc._core.trees.draws import drawn_votes
from dpplc.array_types import Doubles, Floats, Indices, Singles
from dpplc.chunks import cut_rows
from dpplc.errors import Error
from dpplc.learning.cards import identified
from dpplc.learning.members import unseen_weights
from dpplc.model.state import ModelState
from dpplc.predictor.gates import GivenGate, whole_shares
from dpplc.predictor.link import SURE, probit_score
from dpplc.predictor.predictor import Codes
from dpplc.predictor.terms import Terms
from dpplc.sampling.consensus import evenly, piece_draws
from dpplc.sampling.posterior import Posterior
from dpplc.threads import cached_property, map_ahead

_MAX_DRAWS = 1000  # of a class, over all its parses
_FEWEST_RANKED = 12  # of a parse; the least and the greatest of fewer lie inside its 90% interval
_LEFT_OUT_DRAWS = 100
# Of all the parses. More of them do not make their disagreement any less of a doubt.
_BOOTSTRAP_WEIGHT = 1.0
# Of the doubt about the terms' common scale. Their own variances and the chains' hold the rest.
_GAIN_SHARE = 0.4
_CERTAIN = 4.0  # a score past this tells nothing more of its scale
_BLOCK_VALUES = 1 << 19


def check_level(level: Any) -> float:
    """Return the mass of an interval."""
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise Error(f"level must be a number between 0 and 1, such as 0.9; found {level!r}.")
    return float(level)


def widened(ends: Doubles, mean: Doubles, variances: Doubles, level: float) -> Doubles:
    """Return ends by (row, side, class) that also allow for these variances of the scores."""
    scores, added = probit_score(mean)[:, None], ndtri((1 + level) / 2) ** 2 * variances
    reach = np.sqrt(
        (probit_score(ends) - scores) ** 2 + np.broadcast_to(added, mean.shape)[:, None]
    )
    wider = ndtr(scores + np.array([[-1], [1]]) * reach)
    return np.stack([np.minimum(wider, ends)[:, 0], np.maximum(wider, ends)[:, 1]], axis=1)


def unknown_variances(state: ModelState, cells: Mapping[str, np.ndarray]) -> Doubles:
    """Return the variance of each row's score over the values that its unknown cells might have.

    A column's importance is the mean size of its effect, which is taken to be normal.
    """
    assert state.assessment is not None
    places = {source.name: k for k, source in enumerate(state.encoding.used)}
    sizes = state.assessment.importances[[places[name] for name in cells]]
    return np.pi / 2 * sizes**2 @ np.array(list(cells.values()))


def left_out_probabilities(
    state: ModelState,
    X: Singles,
    groups: Codes,
    offsets: Doubles,
    codes: np.ndarray,
    weights: Doubles,
) -> Doubles:
    """Return, by row and scored class, what given groups would say of a row had they not seen it.

    The draws are weighed by the inverse of the row's likelihood, and the largest weights are cut
    short (truncated importance sampling; Ionides, 2008).
    """
    pooled = np.zeros((len(X), len(state.decided_codes)))
    for k, code in enumerate(state.decided_codes):
        for parse, posterior in enumerate(members := state.posteriors[k]):
            count = min(posterior.n_pieces.size, _LEFT_OUT_DRAWS)
            own = MemberDraws(state, k, parse, count)
            draws = own.probabilities(X, groups, offsets[:, k, None])
            likelihoods = np.where(codes[:, None] == code, draws, 1 - draws).clip(SURE)
            ratios = (likelihoods / likelihoods.min(axis=1, keepdims=True)) ** -weights[:, None]
            ratios = np.minimum(ratios, count**0.5 * ratios.mean(axis=1, keepdims=True))
            pooled[:, k] += np.average(draws, axis=1, weights=ratios) / len(members)
    return pooled


class Intervals:
    """The intervals of one model at one level. They are the same on every call."""

    def __init__(
        self,
        state: ModelState,
        level: float,
        n_threads: int,
        max_draws: int = _MAX_DRAWS,
        min_draws: int = _FEWEST_RANKED,
    ) -> None:
        self._state, self._n_threads, self._level = state, n_threads, level
        self._misfits = None if state.assessment is None else state.assessment.misfits
        self._quantiles = (1 - level) / 2, (1 + level) / 2
        available = max(sum(p.n_pieces.size for p in own) for own in state.posteriors)
        self._n_draws = max(min(available, max_draws), min_draws)
        rng = np.random.default_rng(0)
        self._classes = [
            _ClassDraws(state, k, self._n_draws, rng) for k in range(len(state.members))
        ]

    def ends(self, X: Singles, groups: Codes) -> Doubles:
        """Return the lower and upper ends for scaled rows, of shape (rows, 2, classes)."""
        mean = self._state.predict_proba(X, groups, self._n_threads)
        ends = np.stack([mean, mean], axis=1)
        step = max(1, _BLOCK_VALUES // (self._n_draws * len(self._classes)))

        def widen(start: int) -> None:
            rows = slice(start, start + step)
            lower, upper = self._quantiles_of(X[rows], None if groups is None else groups[rows])
            ends[rows, 0] = np.minimum(lower, mean[rows])
            ends[rows, 1] = np.maximum(upper, mean[rows])

        list(map_ahead(widen, range(0, len(X), step), self._n_threads))
        added = self._calibration_variances * probit_score(mean).clip(-_CERTAIN, _CERTAIN) ** 2
        added += 0 if self._misfits is None else self._misfits
        return widened(ends, mean, added, self._level) if added.any() else ends

    @cached_property
    def _calibration_variances(self) -> Doubles | float:
        """By scored class, the doubt about the scores' scale that comes of holding few out."""
        state = self._state
        if state.terms is None or state.calibration is None or not state.holdout or state.group_ids:
            return 0.0
        n_rows = state.posteriors[0][0].group_sizes.sum()
        return state.terms.gain_variances * max(n_rows / max(state.holdout.n_rows, 1) - 1, 0)

    @cached_property
    def _terms(self) -> Terms:
        """The terms, with only the doubt that the draws lack."""
        assert self._state.terms is not None
        return self._state.crossing.taken_as_known(self._state.terms)

    def draws(self, X: Singles, groups: Codes) -> Doubles:
        """Return the probabilities of scaled rows, of shape (rows, draws, classes)."""
        found = np.empty((len(X), self._n_draws, len(self._state.classes)))
        for rows in cut_rows(len(X), _BLOCK_VALUES // found.shape[1] // found.shape[2]):
            found[rows] = self._drawn(X[rows], None if groups is None else groups[rows], True)
        return found

    def _quantiles_of(self, X: Singles, groups: Codes) -> Doubles:
        # These ranks give the stated coverage however few the draws are.
        return np.quantile(self._drawn(X, groups, False), self._quantiles, axis=1, method="weibull")

    def _drawn(self, X: Singles, groups: Codes, jointly: bool) -> Doubles:
        terms, (rows, sums) = self._state.terms, self._state.extended(X)
        spreads = np.zeros_like(sums)
        if terms is not None:
            spreads = np.sqrt(
                self._terms.variance(X) + _GAIN_SHARE * terms.gain_variances * sums**2
            )
        by_class = [
            draws.probabilities(rows, groups, sums[:, k, None], spreads[:, k, None], jointly)
            for k, draws in enumerate(self._classes)
        ]
        pooled, drawn_sums = (np.stack(part, axis=-1) for part in zip(*by_class, strict=True))
        return self._state.combine(pooled, None if terms is None else drawn_sums)


class _ClassDraws:
    """Draws of one class's probability, averaged over its parses.

    The parses saw the same rows, so averaging must not shrink their doubt: their draws are matched
    by rank. Random shares, as in the Bayesian bootstrap, add the doubt of their disagreement.
    The chains held the shared terms fixed, so a normal draw of their sum joins each draw here.
    """

    def __init__(self, state: ModelState, k: int, count: int, rng: np.random.Generator) -> None:
        members = range(len(state.members[k]))
        each = max(-(-count // len(members)), _FEWEST_RANKED if len(members) > 1 else 1)
        self._members = [MemberDraws(state, k, parse, each) for parse in members]
        self._ranks = rng.permutation(evenly(each, count))  # shuffled, as classes are independent
        self._shares = rng.dirichlet(
            np.full(len(members), _BOOTSTRAP_WEIGHT / len(members)), count
        ).T
        # Even quantiles in place of random draws, dealt out so that each parse gets a full spread.
        total = each * len(members)
        scores = ndtri((np.arange(total) + 0.5) / total).reshape(each, len(members))
        self._normals = rng.permuted(scores.T, axis=1)

    def probabilities(
        self, X: Singles, groups: Codes, sums: Doubles, spreads: Doubles, jointly: bool
    ) -> tuple[Doubles, Doubles]:
        """Return each row's probability and its sum of terms, in each draw.

        Matching by rank loses how rows vary together. ``jointly`` puts each row's draws in the
        order of the parses' plain average, which for one parse gives its own draws back.
        """
        pooled, drawn_sums, plain = np.zeros((3, len(X), len(self._ranks)))
        for member, shares, normals in zip(self._members, self._shares, self._normals, strict=True):
            offsets = sums + spreads * normals
            votes = member.probabilities(X, groups, offsets)
            ranked = votes.argsort()[:, self._ranks]
            pooled += shares * np.take_along_axis(votes, ranked, axis=1)
            drawn_sums += shares * np.take_along_axis(offsets, ranked, axis=1)
            if jointly:
                plain += votes[:, evenly(votes.shape[1], len(self._ranks))]
        if not jointly:
            return pooled, drawn_sums
        order = np.take_along_axis(pooled.argsort(), plain.argsort().argsort(), axis=1)
        return np.take_along_axis(pooled, order, 1), np.take_along_axis(drawn_sums, order, 1)


def _some_draws(posterior: Posterior, groups: Indices, count: int) -> Floats:
    """Return evenly spaced draws or, if those would repeat, draws from their Gaussian."""
    if count <= (n_drawn := posterior.n_pieces.size) or n_drawn == 1:
        return posterior._drawn_weights(evenly(n_drawn, count), groups)
    drawn = posterior._drawn_weights(slice(None), groups)
    mean = drawn.mean(axis=0)
    return mean + np.tensordot(_mixing(count, n_drawn), drawn - mean, 1)


@lru_cache(8)
def _mixing(count: int, n_drawn: int) -> Doubles:
    """Return random weights that turn some deviations into more, with the same two moments."""
    normals = np.random.default_rng(0).standard_normal((count, n_drawn))
    return np.linalg.qr(normals - normals.mean(axis=0))[0] * np.sqrt((count - 1) / (n_drawn - 1))


class MemberDraws:
    """A fixed number of a member's draws."""

    def __init__(self, state: ModelState, k: int, parse: int, count: int) -> None:
        self._member, self._posterior = state.members[k][parse], state.posteriors[k][parse]
        self._count, self._consensus, self._crossing = count, None, state.crossing
        if state.terms is not None and self._crossing.sizes:
            departures = self._crossing.departures(self._posterior, state.terms, k)
            self._departures = departures[:, evenly(departures.shape[1], count)]
        for card in state.cards[k : k + 1] if self._posterior.deviations is None else ():
            draws, how = piece_draws(self._posterior, card.pieces), (card.rules, card.pieces)
            draws = identified(draws[evenly(len(draws), count)], state.encoding, card.columns, *how)
            self._consensus = card.pieces, draws

    def probabilities(self, X: Singles, groups: Codes, offsets: Doubles) -> Doubles:
        """Return each row's probability in each draw, given its offset in each."""
        columns, gate = self._member.warp.transform(X), self._member.gate
        if isinstance(gate, GivenGate):
            rows, reached, shares = whole_shares(np.full(len(X), -1) if groups is None else groups)
        else:
            rows, reached, shares = gate.shares(columns)
        for levels in self._crossing.levels(X).T:
            offsets = offsets + self._departures[levels]
        offsets = np.zeros((len(X), self._count)) + (offsets if self._member.on_terms else 0)
        is_used = np.bincount(reached + 1, minlength=1) > 0
        weights, places = self._weights(np.flatnonzero(is_used) - 1), is_used.cumsum() - 1
        return drawn_votes(columns, rows, places[reached + 1], shares, weights, offsets)

    def _weights(self, groups: Indices) -> Floats:
        """Return the draws of some groups, by (draw, group, column). Group -1 is a new one."""
        if self._consensus is None:
            weights = _some_draws(self._posterior, groups, self._count)
        else:
            weights = self._consensus[1][:, self._consensus[0][groups]]
        if np.any(groups < 0):
            weights[:, groups < 0] = self._unseen[:, None]
        return weights

    @cached_property
    def _unseen(self) -> Doubles:
        return unseen_weights(self._posterior, self._count)
