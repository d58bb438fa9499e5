"""From one plane for each piece to a member that predicts by them, and the card that says so."""

import numpy as np

from dpplc.array_types import Doubles, Floats, Indices
from dpplc.features.encoding import Encoding
from dpplc.predictor.card import Card, Rules
from dpplc.predictor.members import Member
from dpplc.predictor.one_hot import LinearColumns


@np.errstate(all="ignore")  # slopes in tiny units may overflow
def card_of(
    columns: LinearColumns, member: Member, pieces: Indices, sizes: np.ndarray, draws: Doubles
) -> Card:
    """Return the card of exact planes, given each group's piece and rows, and the pieces' draws."""
    planes = columns.unscaled(member.moments.means[np.unique(pieces, return_index=True)[1]])
    draws = columns.unscaled(draws - draws.mean(axis=0))
    # Unlike a sum of squares, hypot holds slopes in any units.
    errors = np.hypot.reduce(draws, initial=0) / np.sqrt(max(len(draws) - 1, 1))
    n_rows, rules = np.bincount(pieces, sizes).astype(np.int64), Rules.of(member.gate, columns)
    planes, errors = map(np.nan_to_num, (planes, errors))
    return Card(columns, rules, pieces.astype(np.int64), n_rows, planes, errors)


def identified(
    weights: Floats,
    encoding: Encoding,
    columns: LinearColumns,
    rules: Rules,
    pieces: Indices,
) -> Doubles:
    """Apply `LinearColumns.centered` to (..., pieces, weights), given what their rules fix."""
    if not len(rules.children):
        return columns.centered(encoding, weights)
    features, result = columns.features(encoding), np.array(weights, np.float64)
    by_piece: dict[int, list[Doubles]] = {}
    for group, ranges in rules.leaves():
        fixed = np.full(len(features), np.nan)
        for ((k, _), *others), (_, high) in ranges.items():
            if not (others or features[k].is_number):
                if high >= 1 and features[k].kind == "level":
                    fixed[columns.warp.sources == features[k].source] = 0
                fixed[k] = high >= 1
        by_piece.setdefault(pieces[group], []).append(fixed)
    for piece, leaves in by_piece.items():
        fixed = np.where(np.ptp(leaves, axis=0) == 0, leaves[0], np.nan)
        result[..., piece, :] = columns.centered(encoding, result[..., piece, :], fixed)
    return result
