"""Fits rows that come with their groups."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from dpplc.array_types import Doubles, Singles
from dpplc.fitting.defaults import TREES
from dpplc.fitting.grouped_plan import GROUPED, FeatureRoles, Size
from dpplc.fitting.recipe import Fitted, anchor_of, class_directions, new_state
from dpplc.fitting.training import Training
from dpplc.learning.crossed import Crossing
from dpplc.learning.forest.holdout import HeldOut
from dpplc.learning.given_columns import bend_columns, chained, given_columns
from dpplc.learning.given_terms import CrossFitted, fit_given_terms
from dpplc.learning.members import member_of
from dpplc.learning.term_errors import MOST_ROWS, term_errors
from dpplc.learning.warps import base_columns
from dpplc.model.contrasts import Contrasts
from dpplc.model.intervals import left_out_probabilities
from dpplc.model.state import ModelState, Study
from dpplc.options import FitOptions
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.warp import Warp
from dpplc.rowstore.preparation import Preparation
from dpplc.sampling.posterior import Posterior
from dpplc.sampling.probit import row_products
from dpplc.sampling.stopping import gains, has_clear_gain
from dpplc.seeds import child_seed

_RECORDS = {"cross-fitted": CrossFitted}
_SURVEYED_ROWS = 5000  # enough to place the quantiles by which skew is judged
_UNSKEWED = 0.95  # a feature is skewed if it correlates less with its normalised form
_BULK = 5.0  # scaled values beyond this are clipped for the features' covariance
# With less variance than this in some direction, as among a category's levels, the mean roams there
# as far as its prior allows. That takes the shift move, which batches would leave out.
_COLLINEAR = 1e-3
_FITS_A_CLASS = 10  # of the terms, which a memory limit must have room for
_LEAST_GAIN = 0.01
_BY_COLUMN = "piece_weights", "base_mean", "base_scale", "deviation_scale"
_COMPARABLE = 1.05  # the most that the second fit may lose, over the first's loss


@dataclass(frozen=True, eq=False)
class _Sampler:
    """Draws a posterior over the given groups for each class against the rest."""

    training: Training
    options: FitOptions
    seed: np.random.SeedSequence
    crossing: Crossing
    is_collinear: bool

    @property
    def size(self) -> Size:
        training = self.training
        return Size(training.n_rows, training.n_given_groups, len(training.decided_codes))

    def linear(
        self, warp: Warp, roles: FeatureRoles, shared: CrossFitted | None, contrasts: Doubles
    ) -> tuple[list[Posterior], CrossFitted | None]:
        """Return the posteriors that are read, and the terms as those would have them.

        The terms were fitted with one slope for all groups. That blunts them, and may show curves
        that are only groups' differing slopes. So their sum is a shared column as well as the
        offset, and they go unless the chain finds their gain clearly above 0.
        """
        if shared is None:
            return self._draw("", roles, _ChainColumns(self.crossing, warp), contrasts), None
        columns = _ChainColumns(self.crossing, warp, shared, n_copies=2)
        drawn = self._draw("", roles.with_gain(), columns, np.insert(contrasts, -1, 0, axis=0))
        if not (any(map(has_clear_gain, drawn)) or self.options.monotone):
            self.training.expect(self.size.n_classes)
            with suppress(KeyboardInterrupt):
                plain = _ChainColumns(self.crossing, warp)
                return self._draw("without terms, ", roles, plain, contrasts), None
        # A gain below 0 would turn a monotone term about.
        shared = shared.times(np.array([max(gains(each).mean(), _LEAST_GAIN) for each in drawn]))
        return list(map(_without_gain, drawn)), shared

    def flexible(
        self, warp: Warp, roles: FeatureRoles, shared: CrossFitted | None
    ) -> list[Posterior] | None:
        """Return the posteriors that only predict, or None after Ctrl-C."""
        self.training.expect(self.size.n_classes)
        columns = _ChainColumns(self.crossing, warp, shared, n_copies=int(shared is not None))
        with suppress(KeyboardInterrupt):
            return self._draw("evened, ", roles, columns, None)
        return None

    def _draw(
        self, name: str, roles: FeatureRoles, columns: "_ChainColumns", contrasts: Doubles | None
    ) -> list[Posterior]:
        """A checkpoint files the chains under the name and their class."""
        training, codes = self.training, self.training.decided_codes
        plan, n_chains = GROUPED.plan(self.size, roles, self.options, contrasts)
        if plan.moves and self.is_collinear:
            plan = replace(plan, moves=tuple(move for move in plan.moves if move != "batched"))
        if columns.n_copies == 2 and len(codes) == 1 and not self.options.monotone:
            plan = replace(plan, needs_gain=True)  # of several classes, any one may keep the terms

        def draw(k: int) -> Posterior:
            return training.posterior(
                None,
                training.n_given_groups,
                codes[k],
                plan,
                child_seed(self.seed, codes[k], int(bool(name))),
                f"{name}class {codes[k] + 1}",
                n_chains,
                warp=partial(columns.of_class, k),
                has_offset=columns.shared is not None,
            )

        return training.map(draw, range(len(codes)))


@dataclass(frozen=True, eq=False)
class _ChainColumns:
    """Rows as a chain has them: any crossed levels, the columns, and copies of the terms' sum."""

    crossing: Crossing
    warp: Warp
    shared: CrossFitted | None = None
    n_copies: int = 0

    def of_class(self, k: int, X: Singles) -> Singles:
        if self.shared is None and not self.crossing.sizes:
            return self.warp.transform(X)
        sums = [] if self.shared is None else [self.shared.held_out_sums(X)[:, k, None]]
        parts: list[np.ndarray] = [self.crossing.levels(X), self.warp.transform(X)]
        return np.hstack(parts + sums * self.n_copies, dtype=np.float32)


def fit_grouped(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Fitted:
    """Draw a posterior over the given groups for each class against the rest.

    That one is linear in the user's features, on top of any shared terms, and is the one that is
    read. If some features are skewed or strongly curved, a second is drawn with the first kind
    quantile-normalised, and with hats along the second. It joins the predictions unless it fits
    clearly worse. Checkpoints know that one by the keys "evening" and "evened".
    """
    encoding, crossing = preparation.encoding, Crossing.of(preparation.encoding)
    find_columns = partial(_columns, training, preparation, options)
    columns = training.remembered("given columns", find_columns)
    sample = training.sample(_SURVEYED_ROWS)
    X = columns.warp.transform(sample.X)
    roles = replace(FeatureRoles.of(encoding, columns, X, options), crossed=crossing.sizes)
    covariance = _covariance(X, sample.weights)
    is_collinear = bool(np.any(np.linalg.eigvalsh(covariance) < _COLLINEAR))
    sampler = _Sampler(training, options, seed, crossing, is_collinear)
    GROUPED.warn_if_slow(sampler.size, roles, options)
    find_terms = partial(_shared_terms, training, preparation, columns, options, seed)
    (shared,) = training.remembered("given terms", find_terms, _RECORDS)
    is_compared = options.sampler == "auto"  # no other computes the likelihood of its draws
    outer = None
    if is_compared:
        (outer,) = training.remembered("evening", lambda: (_normalising_warp(X),))

    contrasts = Contrasts.of(encoding, columns).matrix
    linear, shared = sampler.linear(columns.warp, roles, shared, contrasts)
    linear = [replace(each, row_covariance=covariance.astype(np.float32)) for each in linear]
    drawn, warps = [linear], [columns.warp]
    bends = Warp.copies([])
    if is_compared and shared is not None:
        bends = bend_columns(shared.terms[-1], columns, np.asarray(sample.X), ~roles.shared)
    if outer is not None or bends.n_columns:
        lines = columns.warp if outer is None else chained(columns.warp, outer)
        roles = roles if outer is None else roles.take(outer.sources)
        warps.append(lines.joined(bends))
        other = sampler.flexible(warps[1], roles.with_plain(bends.n_columns), shared)
        drawn += [other] if other and _loss(other) < _COMPARABLE * _loss(linear) else []
    posteriors = tuple(zip(*drawn, strict=True))
    state = new_state(
        preparation,
        tuple(tuple(map(member_of, own, warps, repeat(None))) for own in posteriors),
        posteriors,
        None if shared is None else shared.neutral,
        terms=crossing.added_to(None if shared is None else shared.terms[-1], linear),
        anchor=anchor_of(preparation, options),
        study=Study(columns),
    )
    if shared is not None and shared.terms[-1].n_curves:
        state = replace(state, study=Study(columns, _term_errors(training, state, shared)))
    rows, weights = training.assessed_rows()
    X, left = np.asarray(rows.X), np.minimum(weights, 1) if training.are_counts else weights
    offsets = _held_out_sums(state, shared, X)
    pooled = left_out_probabilities(state, X, rows.groups, offsets, rows.codes, left)
    return state, HeldOut(pooled, None, rows.codes, weights)


def _columns(training: Training, preparation: Preparation, options: FitOptions) -> LinearColumns:
    """A monotone column has only a curve and no line, since a group's own slope might fall."""
    rows, encoding = training.sample(TREES.sample_size(preparation.width)), preparation.encoding
    has_line = encoding.directions(options.monotone) == 0
    return given_columns(encoding, preparation.scaling, rows.X, rows.weights, has_line)


def _shared_terms(
    training: Training,
    preparation: Preparation,
    columns: LinearColumns,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> tuple[CrossFitted | None]:
    if options.linear:
        return (None,)
    n_fits = _FITS_A_CLASS * len(training.decided_codes)
    rows = training.sample(TREES.sample_size(preparation.width), n_fits)
    assert rows.groups is not None
    found = fit_given_terms(
        (np.asarray(rows.X), rows.groups, rows.codes, rows.weights),
        preparation.encoding,
        columns,
        class_directions(preparation, options, anchor_of(preparation, options)),
        np.random.default_rng(child_seed(seed, len(preparation.classes))),
        partial(training.map, packs_rows=False),
        are_counts=training.are_counts,
        min_level_count=options.min_level_count,
    )
    return (found,)


def _held_out_sums(state: ModelState, shared: CrossFitted | None, X: Singles) -> Doubles:
    """Return training rows' sums of terms as the chains had them, with any crossed effects."""
    sums = state.extended(X)[1]
    if shared is not None:
        sums += shared.held_out_sums(X) - shared.terms[-1].extend(X)[:, X.shape[1] :]
    return sums


def _term_errors(training: Training, state: ModelState, shared: CrossFitted) -> Doubles:
    rows, columns, found = training.sample(MOST_ROWS, _FITS_A_CLASS), state.linear_columns, []
    X, weights = np.asarray(rows.X), np.ones(len(rows)) if rows.weights is None else rows.weights
    lines = np.column_stack([columns.warp.transform(X), np.ones(len(X))])
    sums = _held_out_sums(state, shared, X), state.extended(X)[1]
    for k, code in enumerate(state.decided_codes):
        means = state.members[k][0].moments.means[rows.groups]
        own, signs = row_products(lines, means), np.where(rows.codes == code, 1.0, -1.0)
        margins = own + sums[0][:, k], own + sums[1][:, k]
        departures = own - lines @ np.average(means, axis=0, weights=weights)
        errors = term_errors(X, signs, weights, margins, departures, shared.terms[-1], k, columns)
        found.append(np.vstack(errors))
    return np.array(found)


def _without_gain(posterior: Posterior) -> Posterior:
    arrays = {name: getattr(posterior, name) for name in _BY_COLUMN}
    kept: dict[str, Any] = {
        name: np.delete(array, -2, -1).copy() for name, array in arrays.items() if array is not None
    }
    return replace(posterior, **kept)


def _covariance(X: Singles, weights: Singles | None) -> Doubles:
    bulk = np.clip(X, -_BULK, _BULK).astype(np.float64)
    shares = np.ones(len(X)) if weights is None else weights.astype(np.float64)
    bulk -= shares @ bulk / shares.sum()
    return bulk.T * shares @ bulk / shares.sum()


def _normalising_warp(X: Singles) -> Warp | None:
    """Return the warp that quantile-normalises the features, unless it would change them little."""
    _, warp = base_columns(X)
    before, after = X[:, warp.sources].astype(np.float64), warp.transform(X)
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    lengths = np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0)
    return warp if np.any((before * after).sum(axis=0) < _UNSKEWED * lengths) else None


def _loss(posteriors: list[Posterior]) -> float:
    traces = (posterior.log_likelihood for posterior in posteriors)
    return -sum(float(trace.mean()) for trace in traces if trace is not None)
