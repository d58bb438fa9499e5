"""Random models, and the prediction formula in plain NumPy."""

import numpy as np
from scipy.special import ndtr, softmax

from dpplc._core.trees.scoring import ODDS_FLOOR, SHARE_FLOOR
from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import Feature
from dpplc.features.scaling import Scaling
from dpplc.model.state import ModelState
from dpplc.predictor.gates import GivenGate, NearestGate, TreeGate
from dpplc.predictor.link import Calibration
from dpplc.predictor.members import Member, Moments
from dpplc.predictor.warp import Warp
from dpplc.sampling.posterior import Posterior


def naive_columns(warp, X):
    knots = warp.knots.astype(float)
    ramps = np.clip(X[:, warp.sources, None], knots[:, :-1], knots[:, 1:]) - knots[:, :-1]
    return (warp.offsets + (warp.slopes * ramps).sum(axis=2)).astype(np.float32)


def naive_weights(gate, columns, groups, n_groups):
    """The weight of each row in each group."""
    weights = np.zeros((len(columns), n_groups))
    if isinstance(gate, GivenGate):
        weights[groups >= 0, groups[groups >= 0]] = 1
        weights[groups < 0, gate.n_known : gate.n_groups] = gate.unseen
    elif isinstance(gate, NearestGate):
        distances = np.square(columns[:, None].astype(float) - gate.points).sum(axis=2)
        weights[np.arange(len(columns)), gate.groups[distances.argmin(axis=1)]] = 1
    else:

        def descend(node, shares):
            if node < 0:
                weights[:, ~node] += shares
                return
            past = columns @ gate.directions[node].astype(float) - gate.thresholds[node]
            width = float(gate.widths[node])
            s = np.clip(past / width, -1, 1) if width else np.where(past > 0, 1, -1)
            descend(gate.children[node, 0], shares * (1 - s) ** 2 * (2 + s) / 4)
            descend(gate.children[node, 1], shares * (1 + s) ** 2 * (2 - s) / 4)

        descend(0 if len(gate.widths) else ~0, 1.0)
    return weights


def naive_probability(member, X, groups):
    columns = naive_columns(member.warp, X)
    design = np.column_stack([columns, np.ones(len(X))])
    spreads = np.square(np.einsum("ia,jra->ijr", design, member.moments.factors)).sum(axis=2)
    by_group = ndtr(design @ member.moments.means.T / np.sqrt(1 + spreads))
    return (naive_weights(member.gate, columns, groups, by_group.shape[1]) * by_group).sum(axis=1)


def naive_proba(model, X, groups=None):
    groups = np.full(len(X), -1) if groups is None else groups
    pooled = np.column_stack(
        [np.mean([naive_probability(m, X, groups) for m in parses], 0) for parses in model.members]
    )
    is_binary, calibration = len(model.members) == 1, model.calibration
    if calibration is not None:
        odds = (pooled + ODDS_FLOOR) / (1 - pooled + ODDS_FLOOR)
        scores = calibration.sharpness * np.log(odds) + calibration.offsets
        return softmax(np.column_stack([0 * scores, scores]) if is_binary else scores, axis=1)
    if is_binary:
        return np.column_stack([1 - pooled, pooled])
    return (pooled + SHARE_FLOOR) / (pooled + SHARE_FLOOR).sum(axis=1, keepdims=True)


def _normal(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


def random_warp(rng, n_features, n_columns):
    sources = rng.integers(n_features, size=n_columns, dtype=np.int32)
    slopes = _normal(rng, n_columns, 3) * (rng.random((n_columns, 3)) < 0.8)
    return Warp(sources, _normal(rng, n_columns), np.sort(_normal(rng, n_columns, 4)), slopes)


def random_tree(rng, n_columns, n_groups):
    """A tree in which about a third of the cuts are hard."""
    n_cuts = n_groups - 1
    children, leaves = np.zeros((n_cuts, 2), np.int32), [(0, 0), (0, 1)][: 2 * n_cuts]
    for cut in range(1, n_cuts):
        children[leaves.pop(rng.integers(len(leaves)))] = cut
        leaves += [(cut, 0), (cut, 1)]
    for group, leaf in enumerate(leaves):
        children[leaf] = ~group
    widths = np.maximum(_normal(rng, n_cuts) + np.float32(0.5), np.float32(0))
    return TreeGate(_normal(rng, n_cuts, n_columns), _normal(rng, n_cuts), widths, children)


def random_gate(rng, kind, n_columns, n_groups):
    if kind == "given":
        return GivenGate(n_groups - 2, np.float32([0.25, 0.75]))
    if kind == "nearest":
        groups = rng.integers(n_groups, size=40, dtype=np.int32)
        return NearestGate(_normal(rng, 40, n_columns), groups)
    return random_tree(rng, n_columns, n_groups)


def one_draw(member):
    """A posterior whose only draw is the member's means."""
    means = member.moments.means[: getattr(member.gate, "n_known", None)]
    n_groups, width = means.shape
    return Posterior(
        assignments=np.arange(n_groups, dtype=np.int32)[None, None].copy(),
        piece_weights=means.copy(),
        concentration=np.ones((1, 1)),
        base_mean=np.zeros((1, 1, width), np.float32),
        base_scale=np.ones((1, 1, width), np.float32),
        log_likelihood=None,
        group_sizes=np.ones(n_groups, np.int64),
    )


def state_of(encoding, scaling, members, **fields):
    n_classes = max(len(members), 2)
    return ModelState(
        classes=np.arange(n_classes),
        positive=n_classes - 1,
        encoding=encoding,
        scaling=scaling,
        members=members,
        posteriors=tuple(tuple(map(one_draw, own)) for own in members),
        **fields,
    )


def random_model(
    rng, *, kind="tree", n_features=5, n_classes=2, n_groups=9, rank=3, warped=True, calibrated=True
):
    """The state of a model of the numbers x0, x1 and so on, which are already scaled."""

    def member():
        warp = Warp.copies(range(n_features))
        if warped and kind != "given":
            warp = random_warp(rng, n_features, n_features + int(rng.integers(3)))
        m = warp.n_columns
        moments = Moments(_normal(rng, n_groups, m + 1), _normal(rng, n_groups, rank, m + 1) / 5)
        return Member(warp, random_gate(rng, kind, m, n_groups), moments)

    members = tuple((member(), member()) for _ in range(1 if n_classes == 2 else n_classes))
    names = [f"x{k}" for k in range(n_features)]
    return state_of(
        Encoding(*(tuple(of(name, "number") for name in names) for of in (Source, Feature))),
        Scaling(np.zeros(n_features), np.ones(n_features)),
        members,
        calibration=Calibration(1.3, rng.normal(size=len(members))) if calibrated else None,
        group_ids=tuple(range(n_groups - 2)) if kind == "given" else None,
    )
