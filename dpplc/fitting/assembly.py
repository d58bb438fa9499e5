"""From prepared rows to a model: the recipe, the last step, and what is only read."""

from dataclasses import replace
from functools import partial

import numpy as np

from dpplc.fitting.defaults import SCORECARD, TREES
from dpplc.fitting.grouped import fit_grouped
from dpplc.fitting.parsed import fit_parsed
from dpplc.fitting.progress import Monitor
from dpplc.fitting.readable import fit_compact, fit_scorecard
from dpplc.fitting.recipe import with_odds
from dpplc.fitting.training import Training
from dpplc.model.assessment import AssessedRows, assess
from dpplc.model.holdout import Holdout
from dpplc.model.model import Model
from dpplc.model.state import Compact, ModelState
from dpplc.options import FitOptions
from dpplc.rowstore.preparation import Preparation
from dpplc.seeds import child_seed
from dpplc.threads import single_blas_thread


def assemble_model(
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
    is_parsed = not training.n_given_groups and options.parser != "scorecard"
    monitor.expect(n_targets)
    recipe = fit_parsed if is_parsed else fit_grouped if training.n_given_groups else fit_scorecard
    state, rows = with_odds(*recipe(training, preparation, options, child_seed(seed, 0)), training)
    if rows is not None and len(rows.codes):
        probabilities = state.combine(rows.pooled, rows.sums)
        weights = rows.weights / preparation.weighing.factors[rows.codes]
        state = replace(
            state, holdout=Holdout.of(probabilities, rows.codes, weights, state.positive)
        )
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


def _finished(
    state: ModelState,
    training: Training,
    preparation: Preparation,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> ModelState:
    """Add what needs the rows and is only read: any compact model, and how each model does."""
    if not state.has_compact:
        own = fit_compact(training, preparation, state.anchor, options, seed)
        own, _ = with_odds(own, None, training)
        state = replace(state, compact=Compact(own.members, own.posteriors, own.cards))
    rows, weights = training.assessed_rows()
    weights = weights / preparation.weighing.factors[rows.codes]
    assessed = AssessedRows(np.asarray(rows.X), rows.groups, rows.codes, weights)
    each = partial(training.map, packs_rows=False)
    if state.cards:  # the default model, on a sample, shows what a scorecard leaves out
        plain = FitOptions(n_parses=SCORECARD.full_parses, monotone=options.monotone)
        sample = training.on_sample(TREES.sample_size(training.values_a_row))
        full, _ = with_odds(*fit_parsed(sample, preparation, plain, seed), sample)
        sample.check()
        return replace(state, assessment=assess(state, full, assessed, each, both=False)[0])
    simple, own_assessment = assess(state.as_compact(), state, assessed, each, both=True)
    return replace(state, assessment=own_assessment, compact_assessment=simple)


def _finish_later(
    state: ModelState,
    training: Training,
    preparation: Preparation,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> ModelState:
    """Finish the state whole. After Ctrl-C, the next call starts afresh."""
    monitor = Monitor()
    training = training.reporting_to(monitor)
    with single_blas_thread(), training.pool.open():
        finished = _finished(state, training, preparation, options, seed)
    monitor.check()
    return finished
