"""Fits rows that come with their groups."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from dpplc.array_types import Doubles, Singles
from dpplc.fitting.defaults import TREES
from dpplc.fitting.grouped_plan import GROUPED, FeatureRoles, Size
from dpplc.fitting.recipe import Fitted, anchor_of, class_directions, new_state
from dpplc.fitting.training import Training
from dpplc.learning.crossed import Crossing
from dpplc.learning.forest.holdout import HeldOut
from dpplc.learning.given_columns import chained, given_columns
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
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import Posterior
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
_COMPARABLE = 1.05  # the most that the normalised fit may lose, over the first's loss


@dataclass(frozen=True, eq=False)
class _Fit:
    """The columns and the chains of one posterior for each class."""

    name: str  # a checkpoint files the chains under this and their class
    warp: Warp
    plan: ChainPlan
    n_chains: int


def fit_grouped(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Fitted:
    """Draw a posterior over the given groups for each class against the rest.

    That one is linear in the user's features, on top of any shared terms, and is the one that is
    read. If some features are skewed, a second is drawn with them quantile-normalised, and joins
    the predictions unless it fits clearly worse. Checkpoints know that one by the keys "evening"
    and "evened".
    """
    encoding, codes = preparation.encoding, training.decided_codes
    size = Size(training.n_rows, training.n_given_groups, len(codes))
    crossing = Crossing.of(encoding)
    columns = training.remembered(
        "given columns", partial(_columns, training, preparation, options)
    )
    sample = training.sample(_SURVEYED_ROWS)
    X = columns.warp.transform(sample.X)
    roles = replace(FeatureRoles.of(encoding, columns, X, options), crossed=crossing.sizes)
    GROUPED.warn_if_slow(size, roles, options)
    covariance = _covariance(X, sample.weights)
    find_terms = partial(_shared_terms, training, preparation, columns, options, seed)
    (shared,) = training.remembered("given terms", find_terms, _RECORDS)

    def fit_of(name: str, warp: Warp, roles: FeatureRoles, contrasts: Doubles | None) -> _Fit:
        if shared is not None:
            roles = roles.with_gain()
            contrasts = None if contrasts is None else np.insert(contrasts, -1, 0, axis=0)
        plan, n_chains = GROUPED.plan(size, roles, options, contrasts)
        if plan.moves and np.any(np.linalg.eigvalsh(covariance) < _COLLINEAR):
            plan = replace(plan, moves=tuple(move for move in plan.moves if move != "batched"))
        return _Fit(name, warp, plan, n_chains)

    fits = [fit_of("", columns.warp, roles, Contrasts.of(encoding, columns).matrix)]
    # No other sampler computes the likelihood that compares the two fits.
    if options.sampler == "auto":
        (warp,) = training.remembered("evening", lambda: (_normalising_warp(X),))
        if warp is not None:
            training.expect(len(codes))
            own = roles.take(warp.sources)
            fits.append(fit_of("evened, ", chained(columns.warp, warp), own, None))
    drawn = _draw(training, fits, crossing, shared, seed)
    if shared is not None:
        shared = shared.times(np.array([_gain(posterior) for posterior in drawn[0]]))
        drawn = [list(map(_without_gain, own)) for own in drawn]
    linear, *others = map(_loss, drawn)
    drawn = drawn[: 1 + sum(loss < _COMPARABLE * linear for loss in others)]
    drawn[0] = [replace(each, row_covariance=covariance.astype(np.float32)) for each in drawn[0]]
    posteriors = tuple(zip(*drawn, strict=True))
    state = new_state(
        preparation,
        tuple(
            tuple(member_of(p, fit.warp, None) for p, fit in zip(own, fits, strict=False))
            for own in posteriors
        ),
        posteriors,
        None if shared is None else shared.neutral,
        terms=crossing.added_to(None if shared is None else shared.terms[-1], drawn[0]),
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


def _draw(
    training: Training,
    fits: list[_Fit],
    crossing: Crossing,
    shared: CrossFitted | None,
    seed: np.random.SeedSequence,
) -> list[list[Posterior]]:
    """Return the posteriors by fit and by class. Ctrl-C leaves out a fit that lacks a class."""
    classes = range(len(training.decided_codes))

    def draw(job: tuple[int, int]) -> tuple[tuple[int, int], Posterior]:
        fit, code = fits[job[0]], training.decided_codes[job[1]]
        return job, training.posterior(
            None,
            training.n_given_groups,
            code,
            fit.plan,
            child_seed(seed, code, job[0]),
            f"{fit.name}class {code + 1}",
            fit.n_chains,
            warp=partial(_chain_columns, crossing, fit.warp, shared, job[1]),
            has_offset=shared is not None,
        )

    drawn = dict(training.map(draw, product(range(len(fits)), classes), partial=True))
    whole = [number for number in range(len(fits)) if all((number, k) in drawn for k in classes)]
    if 0 not in whole:
        raise KeyboardInterrupt
    return [[drawn[number, k] for k in classes] for number in whole]


def _chain_columns(
    crossing: Crossing, warp: Warp, shared: CrossFitted | None, k: int, X: Singles
) -> Singles:
    """Return rows as a chain has them: any crossed levels, the columns, and any terms' sum twice.

    That sum is a shared column as well as the offset, so the chain learns the terms' gain. They
    were fitted with one slope for all groups, which blunts them.
    """
    if shared is None and not crossing.sizes:
        return warp.transform(X)
    offsets = [] if shared is None else [shared.held_out_sums(X)[:, k, None]] * 2
    return np.hstack([crossing.levels(X), warp.transform(X), *offsets], dtype=np.float32)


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
        own = np.einsum("ia,ia->i", lines, state.members[k][0].moments.means[rows.groups])
        signs, margins = (
            np.where(rows.codes == code, 1.0, -1.0),
            (own + sums[0][:, k], own + sums[1][:, k]),
        )
        found.append(
            np.vstack(term_errors(X, signs, weights, margins, shared.terms[-1], k, columns))
        )
    return np.array(found)


def _gain(posterior: Posterior) -> float:
    """It stays above 0, so that no monotone term is turned about."""
    return max(1 + float(posterior.base_mean[:, :, -2].mean()), _LEAST_GAIN)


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
