"""The stages of the SQL query that share each row among groups.

They read ``design(id, member, x0, ...)``, and end in ``shares(id, member, grp, share)``.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dpplc.export import formulas
from dpplc.export.expressions import Expression
from dpplc.export.inputs import Inputs
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.cells import spellings
from dpplc.export.sql.syntax import numbered
from dpplc.predictor.gates import GivenGate, NearestGate, TreeGate
from dpplc.predictor.predictor import Predictor

# The stages that a kind of gate needs, and its queries for the shares.
Part = tuple[list[str], list[str]]


def stages(model: Predictor, inputs: Inputs) -> list[str]:
    before, queries = [], []
    kinds = {TreeGate: _trees, NearestGate: _nearest, GivenGate: _given}
    for kind, render in kinds.items():
        gates = {i: m.gate for i, (_, m) in enumerate(model.each_member) if type(m.gate) is kind}
        if gates:
            needed, shares = render(model.n_columns, inputs, gates)
            before += needed
            queries += shares
    return [*before, sql.stage("shares", ("id", "member", "grp", "share"), *queries)]


def padded(vector: np.ndarray, width: int) -> list[float]:
    """One table serves all members, so the narrower ones get zeros."""
    return vector.tolist() + [0.0] * (width - len(vector))


def dot(table: str, width: int) -> str:
    return sql.total([f"{table}.w{k} * d.x{k}" for k in range(width)])


def _trees(width: int, _: Inputs, gates: dict[int, Any]) -> Part:
    """Walk down from a cut above the root, numbered -1, that sends the whole row right.

    A step works out how far the row lies past the cut it arrives at, for the next step to use.
    """
    columns = ["member", "parent", "is_right", "node", "grp", "threshold", "width"]
    rows = [[member, *row] for member, gate in gates.items() for row in _nodes(gate, width)]
    right = sql.expression(formulas.right_share(Expression("w.past"), Expression("w.width")))
    side = f"CASE WHEN n.is_right = 1 THEN {right} ELSE 1 - {right} END"
    start = sql.select(
        ["c.id, v.member, -1, -1", *map(sql.double, "110")],
        "FROM cells c CROSS JOIN members v",
    )
    past = f"{dot('n', width)} - n.threshold"
    step = sql.select(
        ["w.id, w.member, n.node, n.grp", f"w.share * {side}", past, "n.width"],
        "FROM walk w CROSS JOIN nodes n CROSS JOIN design d\n"
        "  WHERE n.member = w.member AND n.parent = w.node AND d.id = w.id\n"
        f"    AND d.member = w.member AND {side} > 0",
    )
    walked = ("id", "member", "node", "grp", "share", "past", "width")
    return (
        [
            sql.values("nodes", columns + numbered("w", width), rows),
            sql.stage("walk", walked, start, step),
        ],
        ["SELECT id, member, grp, share FROM walk WHERE grp >= 0"],
    )


def _nodes(gate: TreeGate, width: int) -> Iterator[list[float]]:
    """A cut has group -1; a leaf is node -2, which is nobody's parent."""
    branches = [(-1, 1, 0 if len(gate.children) else ~0)]
    branches += [(cut, side, int(child)) for (cut, side), child in np.ndenumerate(gate.children)]
    for parent, side, node in branches:
        if node < 0:
            yield [parent, side, -2, ~node, *[0.0] * (width + 2)]
        else:
            cut = [float(gate.thresholds[node]), float(gate.widths[node])]
            yield [parent, side, node, -1, *cut, *padded(gate.directions[node], width)]


def _nearest(width: int, _: Inputs, gates: dict[int, Any]) -> Part:
    rows = [
        [member, place, int(gate.groups[place]), *padded(point, width)]
        for member, gate in gates.items()
        for place, point in enumerate(gate.points)
    ]
    distance = sql.total([f"(d.x{k} - p.w{k}) * (d.x{k} - p.w{k})" for k in range(width)])
    rank = f"row_number() OVER (PARTITION BY d.id, d.member ORDER BY {distance}, p.place) AS place"
    ranked = sql.select(
        ["d.id, d.member, p.grp", rank],
        "FROM design d CROSS JOIN points p WHERE p.member = d.member",
    )
    return (
        [sql.values("points", ["member", "place", "grp", *numbered("w", width)], rows)],
        [f"SELECT id, member, grp, 1e0 FROM ({ranked}) ranked WHERE place = 1"],
    )


def _given(_: int, inputs: Inputs, gates: dict[int, Any]) -> Part:
    ids = list(spellings(inputs.group_lookup).items())
    unseen = [
        (member, gate.n_known + component, share)
        for member, gate in gates.items()
        for component, share in enumerate(gate.mixture.tolist())
    ]
    # Appending '' sheds the cast's type affinity, which would stop SQLite from using an index.
    lookup = "SELECT id, grp FROM cells LEFT JOIN group_ids ON spelling = group_id || ''"
    return (
        [
            sql.values("group_ids", ("spelling", "grp"), ids),
            sql.values("unseen", ("member", "grp", "share"), unseen),
            sql.stage("given", ("id", "grp"), lookup),
        ],
        [
            "SELECT g.id, v.member, g.grp, 1e0 FROM given g CROSS JOIN members v\n"
            "  WHERE g.grp IS NOT NULL",
            "SELECT g.id, u.member, u.grp, u.share FROM given g CROSS JOIN unseen u\n"
            "  WHERE g.grp IS NULL",
        ],
    )
