"""From prepared rows to a model: the recipe, the last step, and what is only read."""

from dataclasses import replace
from functools import partial

import numpy as np

from dpplc.fitting.defaults import ASSESSED_CELLS, ASSESSED_ROWS, SCORECARD, TREES
from dpplc.fitting.grouped import fit_grouped
from dpplc.fitting.parsed import fit_parsed
from dpplc.fitting.progress import Monitor
from dpplc.fitting.readable import fit_compact, fit_scorecard
from dpplc.fitting.recipe import Fitted, with_odds
from dpplc.fitting.training import Training
from dpplc.model.assessment import assess
from dpplc.model.compact import compact_state
from dpplc.model.ensemble import Ensemble
from dpplc.model.holdout import Holdout
from dpplc.model.intervals import left_out_probabilities
from dpplc.model.model import Model
from dpplc.model.state import ModelState
from dpplc.options import FitOptions
from dpplc.partition.forest.holdout import HeldOut
from dpplc.partition.unknowns import with_neutral_fills
from dpplc.rowstore.blocks import Block
from dpplc.rowstore.preparation import Preparation
from dpplc.seeds import child_seed
from dpplc.threads import single_blas_thread


def draw_model(
    training: Training,
    preparation: Preparation,
    options: FitOptions,
    seed: np.random.SeedSequence,
    monitor: Monitor,
) -> Model:
    """Draw the model. Most callers never read it, so what is only read waits if its rows can."""
    encoding, n_targets = preparation.encoding, len(training.decided_codes)
    encoding.directions(options.monotone)  # refuses what it cannot use, before any work
    can_wait = training.holds_rows and monitor.checkpoint is None
    if training.n_given_groups:
        monitor.expect(n_targets)
        fitted = fit_grouped(training, encoding, options, child_seed(seed, 0))
    elif options.parser == "scorecard":
        monitor.expect(n_targets)
        fitted = fit_scorecard(training, preparation, options, child_seed(seed, 0))
    else:
        monitor.expect(n_targets * (options.n_parses + (not can_wait)))
        fitted = fit_parsed(training, preparation, options, child_seed(seed, 0))
    state = _state_of(fitted, training, preparation, options)
    finishing = preparation, options, child_seed(seed, 1)
    finish = None
    if can_wait and not monitor.stopped:
        finish = partial(_finish_later, state, training.reporting_to(Monitor()), *finishing)
    else:
        with monitor.absorbing_interrupt():
            monitor.check()
            state = _finished(state, training, *finishing)
    if monitor.bar is not None and not monitor.stopped:
        monitor.bar.fill()
    return Model(replace(state, interrupted=monitor.stopped), finish)


def _state_of(
    fitted: Fitted, training: Training, preparation: Preparation, options: FitOptions
) -> ModelState:
    neutral = np.zeros(training.n_features) if fitted.neutral is None else fitted.neutral
    state = ModelState(
        classes=preparation.classes,
        encoding=with_neutral_fills(preparation.encoding, preparation.scaling, neutral),
        scaling=preparation.scaling,
        group_ids=preparation.group_ids,
        ensemble=fitted.ensemble,
        is_compact=options.parser == "scorecard",
        positive=preparation.positive,
        weighing=preparation.weighing,
    )
    if training.n_given_groups:
        fitted = replace(fitted, held_out=_left_out(state, training))
    fitted = with_odds(fitted, training, preparation.weighing)
    state = replace(state, ensemble=fitted.ensemble, odds_shift=fitted.shift)
    if (rows := fitted.held_out) is None or not len(rows.codes):
        return state
    probabilities = fitted.ensemble.combine(rows.pooled, rows.sums)
    weights = rows.weights / preparation.weighing.factors[rows.codes]
    holdout = Holdout.of(probabilities, rows.codes, weights, state.positive)
    return replace(state, holdout=holdout)


def _assessed_rows(training: Training) -> tuple[Block, np.ndarray]:
    rows = training.sample(min(ASSESSED_ROWS, ASSESSED_CELLS // training.n_features))
    return rows, np.ones(len(rows), np.float32) if rows.weights is None else rows.weights


def _left_out(state: ModelState, training: Training) -> HeldOut:
    """Given groups have no folds, so each row is left out by itself. A count loses one row."""
    rows, weights = _assessed_rows(training)
    left = np.minimum(weights, 1) if training.are_counts else weights
    pooled = left_out_probabilities(state, np.asarray(rows.X), rows.groups, rows.codes, left)
    return HeldOut(pooled, None, rows.codes, weights)


def _finished(
    state: ModelState,
    training: Training,
    preparation: Preparation,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> ModelState:
    """Add what needs the rows and is only read: any compact model, and how each model does."""
    weighing = preparation.weighing
    if state.group_ids is None and not state.is_compact:
        compact = fit_compact(training, preparation, state.ensemble.anchor, options, seed)
        state = replace(state, compact=with_odds(compact, training, weighing).ensemble)
    rows, weights = _assessed_rows(training)
    weights = weights / weighing.factors[rows.codes]

    def measured(own: ModelState, full: Ensemble | None) -> ModelState:
        found = assess(own, np.asarray(rows.X), rows.groups, rows.codes, weights, full)
        return replace(own, assessment=found)

    if state.is_compact:
        return measured(state, _default_ensemble(training, preparation, options, seed))
    jobs = (state, None), (compact_state(state), state.ensemble)
    state, beside = training.map(lambda job: measured(*job), jobs, packs_rows=False)
    return replace(state, compact_assessment=beside.assessment)


def _default_ensemble(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Ensemble:
    """Fit the default model to a sample, to see what a scorecard leaves out."""
    plain = FitOptions(n_parses=SCORECARD.full_parses, monotone=options.monotone)
    sample = training.on_sample(TREES.sample_size(training.values_a_row))
    fitted = fit_parsed(sample, preparation, plain, seed)
    sample.check()
    return with_odds(fitted, sample, preparation.weighing).ensemble


def _finish_later(
    state: ModelState,
    training: Training,
    preparation: Preparation,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> ModelState:
    """Finish the state whole. After Ctrl-C, the next call starts afresh."""
    monitor = Monitor()
    with single_blas_thread():
        finished = _finished(state, training.reporting_to(monitor), preparation, options, seed)
    monitor.check()
    return finished
