"""What the recipes share: the rows in folds, the classes' directions, and the last step."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.features.labels import decided_codes
from dpplc.fitting.defaults import TREES
from dpplc.fitting.training import Training
from dpplc.learning.forest.folds import FoldedRows, FoldKeys, fold_rows
from dpplc.learning.forest.holdout import HeldOut
from dpplc.learning.forest.settings import FoldSettings
from dpplc.learning.odds import fit_odds_shift
from dpplc.learning.unknowns import with_neutral_fills
from dpplc.model.state import ModelState, Posteriors
from dpplc.options import FitOptions
from dpplc.predictor.gates import NearestGate
from dpplc.predictor.link import Calibration
from dpplc.predictor.predictor import Members
from dpplc.rowstore.preparation import Preparation

# What a recipe returns: a model, and what it makes of any rows that it held out.
Fitted: TypeAlias = tuple[ModelState, HeldOut | None]


def new_state(
    preparation: Preparation,
    members: Members,
    posteriors: Posteriors,
    neutral: Doubles | None = None,
    **fields: Any,
) -> ModelState:
    """Return a model's state. ``neutral`` has each scaled feature's value for a new gap."""
    neutral = np.zeros(preparation.n_features) if neutral is None else neutral
    return ModelState(
        classes=preparation.classes,
        positive=preparation.positive,
        encoding=with_neutral_fills(preparation.encoding, preparation.scaling, neutral),
        scaling=preparation.scaling,
        group_ids=preparation.group_ids,
        weighing=preparation.weighing,
        members=members,
        posteriors=posteriors,
        **fields,
    )


def anchor_of(preparation: Preparation, options: FitOptions) -> int | None:
    """Return the class that must keep its own odds to stay monotone, if it has several rivals."""
    return preparation.positive if options.monotone and len(preparation.classes) > 2 else None


def class_directions(
    preparation: Preparation, options: FitOptions, anchor: int | None
) -> NDArray[np.int8]:
    """Return, by class that has members and by feature, 1 to only rise and -1 to only fall.

    For the positive class to rise, its rivals must fall. An anchor's rivals are free.
    """
    codes = np.array(decided_codes(len(preparation.classes)))
    signs = np.where(codes == preparation.positive, 1, -1 if anchor is None else 0)
    return np.outer(signs, preparation.encoding.directions(options.monotone)).astype(np.int8)


def folded_sample(
    training: Training,
    preparation: Preparation,
    options: FitOptions,
    rng: np.random.Generator,
    settings: FoldSettings,
    n_trees: int = 0,
) -> FoldedRows:
    """Return the sample on which terms are fitted and parses are chosen, in its folds."""
    n_rows = TREES.search_size(training.n_rows if n_trees else 0, training.values_a_row)
    sample, keys = training.sample(n_rows, n_trees), None
    if sample.fold_keys is not None:
        keys = FoldKeys("by" if preparation.time_column is None else "latest", sample.fold_keys)
    # Where a class was thinned, its odds are restored by the few held-out rows in one tail.
    factors = preparation.weighing.factors
    more = float(factors.max() / factors.min()) ** 0.5
    n_folds = tuple((int(least * more), count) for least, count in settings.n_folds)
    settings = replace(settings, n_folds=n_folds)
    parts = sample.X, sample.codes, sample.weights
    return replace(
        fold_rows(*parts, rng, settings, are_counts=training.are_counts, keys=keys),
        monotone=class_directions(preparation, options, anchor_of(preparation, options)),
        scaling=preparation.scaling,
        term_sources=preparation.encoding.term_sources,
        gap_codes=np.array([feature.fill for feature in preparation.encoding.features]),
    )


def with_odds(state: ModelState, held_out: HeldOut | None, training: Training) -> Fitted:
    """Give the classes the odds that they have under the user's weights.

    A calibration takes the change if there is one. So does a new one for the separable parses of
    two classes, whose average is far from a probit. Otherwise the hyperplanes take it.
    """
    if state.weighing is None or (odds := state.weighing.odds) is None:
        return state, held_out
    if (calibration := state.calibration) is not None and held_out is not None:
        rows = state.combine(held_out.pooled, held_out.sums), held_out.codes, held_out.weights
    else:
        sample = training.sample(TREES.sample_size(training.n_features))
        weights = np.ones(len(sample), np.float32) if sample.weights is None else sample.weights
        rows = state.predict_proba(np.asarray(sample.X), sample.groups), sample.codes, weights
    if len(odds) == 2 and isinstance(state.members[0][0].gate, NearestGate):
        calibration = Calibration(1.0, np.zeros(1))
    if calibration is not None:
        calibration = _with_odds(calibration, state.anchor, *rows, odds)
        return replace(state, calibration=calibration), held_out
    shift = fit_odds_shift(*rows, odds, is_probit=True)
    if held_out is not None:
        held_out = replace(held_out, pooled=shift.of_pooled(held_out.pooled))
    return replace(state.shifted(shift), odds_shift=shift), held_out


def _with_odds(
    calibration: Calibration,
    anchor: int | None,
    probabilities: Doubles,
    codes: NDArray[np.int32],
    weights: Singles,
    odds: Doubles,
) -> Calibration:
    """Of several classes, each one's log odds move by Bayes' rule. Two also get a gain."""
    if len(odds) > 2:
        moves = np.log(odds)
        if anchor is not None:
            moves[anchor] = _anchors_move(weights[:, None] * probabilities, anchor, odds)
        return replace(calibration, offsets=calibration.offsets + moves)
    shift = fit_odds_shift(probabilities, codes, weights, odds, is_probit=False)
    gain = float(shift.gains[0])
    offsets = gain * calibration.offsets + shift.intercepts
    return Calibration(gain * calibration.sharpness, offsets, gain * calibration.term_weight)


def _anchors_move(masses: Doubles, anchor: int, odds: Doubles) -> float:
    """Return the mean move in an anchor's log odds, over the rows by the variance of their labels.

    It differs by row, since the rivals' odds move too.
    """
    rivals, wanted = np.delete(masses, anchor, axis=1), masses * odds
    moves = np.log(odds[anchor] * rivals.sum(axis=1) / (rivals @ np.delete(odds, anchor)))
    variances = wanted[:, anchor] * (1 - wanted[:, anchor] / wanted.sum(axis=1))
    return float(np.average(moves, weights=variances + 1e-300))
