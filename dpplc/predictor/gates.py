"""Gates: the rules that send a row to groups."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.draws import tree_shares
from dpplc._core.trees.gating import nearest_points, route_tree, survey_tree
from dpplc.array_types import Doubles, Floats, Indices, Singles
from dpplc.invariants import check_array, require

MAX_DEPTH = 48

# Rows, which may repeat, a group that each reaches, and the share of it that does.
Shares: TypeAlias = tuple[Indices, Indices, Doubles]


def _rows(X: Floats, n_columns: int) -> Singles:
    require(X.shape[1] == n_columns, f"rows must have the gate's {n_columns} columns")
    return np.ascontiguousarray(X, np.float32)


@dataclass(frozen=True, eq=False)
class TreeGate:
    """A binary tree of cuts, whose root is cut 0. With no cuts, every row is in group 0.

    A row at cut ``i`` lies ``u = directions[i] @ x - thresholds[i]`` past it. A hard cut, of
    width 0, sends the row right if ``u > 0``. A soft cut sends right the share
    ``(1 + s)² (2 - s) / 4`` of it, with ``s = clip(u / widths[i], -1, 1)``.

    ``children[i]`` holds the left and the right child: a later cut, or ``~group`` for a leaf.
    Leaves may share a group.
    """

    directions: Singles  # (cuts, m)
    thresholds: Singles  # (cuts,)
    widths: Singles  # (cuts,)
    children: NDArray[np.int32]  # (cuts, 2)
    axes: NDArray[np.int32] = field(init=False)  # the one column that a cut reads, or -1
    depth: int = field(init=False)  # the most cuts on the way to a leaf
    n_groups: int = field(init=False)

    def __post_init__(self) -> None:
        n, _ = check_array("cut directions", self.directions, np.float32, (None, None))
        check_array("cut thresholds", self.thresholds, np.float32, (n,))
        check_array("cut widths", self.widths, np.float32, (n,))
        check_array("cut children", self.children, np.int32, (n, 2))
        require(self.widths.min(initial=0) >= 0, "cut widths must not be negative")
        axes, depth, n_groups = survey_tree(self.directions, self.children)
        vars(self).update(axes=axes, depth=depth, n_groups=n_groups)
        require(self.depth >= 0, "each cut but the first must be the child of one earlier cut")
        require(self.depth <= MAX_DEPTH, f"a tree has at most {MAX_DEPTH} levels")

    @classmethod
    def single(cls, n_columns: int) -> "TreeGate":
        """Return the gate with one group."""
        none = np.empty(0, np.float32)
        return cls(np.empty((0, n_columns), np.float32), none, none, np.empty((0, 2), np.int32))

    @property
    def n_columns(self) -> int:
        return self.directions.shape[1]

    def route(self, X: Singles) -> NDArray[np.int32]:
        """Return each row's group, with every cut taken as hard."""
        return route_tree(self, _rows(X, self.n_columns))

    def shares(self, X: Singles) -> Shares:
        """Return the leaves that the rows reach. A row's shares sum to 1."""
        return tree_shares(self, _rows(X, self.n_columns))


def whole_shares(groups: NDArray[np.integer]) -> Shares:
    """Return the shares of rows that are each in one group."""
    return np.arange(len(groups)), groups.astype(np.int64), np.ones(len(groups))


@dataclass(frozen=True, eq=False)
class NearestGate:
    """Sends a row to the group of the nearest training row; the first, if several are."""

    points: Singles  # (n, m)
    groups: NDArray[np.int32]  # (n,)
    n_leftovers: int = 0  # training rows that fitted no separable group

    def __post_init__(self) -> None:
        n, _ = check_array("gate points", self.points, np.float32, (None, None))
        check_array("gate groups", self.groups, np.int32, (n,))
        require(n > 0 and self.groups.min() >= 0, "a gate needs points, each with a group")
        require(self.n_leftovers >= 0, "a count of leftover rows must not be negative")

    @property
    def n_columns(self) -> int:
        return self.points.shape[1]

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def route(self, X: Singles) -> NDArray[np.int32]:
        """Return each row's group."""
        return self.groups[nearest_points(self.points, _rows(X, self.n_columns))]

    def shares(self, X: Singles) -> Shares:
        return whole_shares(self.route(X))


@dataclass(frozen=True, eq=False)
class GivenGate:
    """Sends a row to the group that comes with it.

    A row of an unseen group, coded -1, goes to a mixture: component ``i`` has the weight
    ``unseen[i]``, and its moments follow the known groups', at ``n_known + i``.
    """

    n_known: int
    unseen: Singles  # (components,)

    def __post_init__(self) -> None:
        require(type(self.n_known) is int and self.n_known > 0, "a gate needs a known group")
        check_array("unseen-group weights", self.unseen, np.float32, (None,))
        is_mixture = np.all(self.unseen >= 0) and abs(self.unseen.sum(dtype=float) - 1) < 1e-5
        require(is_mixture, "unseen-group weights must be shares that sum to 1")

    @property
    def n_groups(self) -> int:
        return self.n_known + len(self.unseen)

    @property
    def mixture(self) -> Doubles:
        """``unseen``, summing to 1 in float64, as the odds of a sure class need."""
        return self.unseen / self.unseen.sum(dtype=np.float64, keepdims=True)


Gate: TypeAlias = TreeGate | NearestGate | GivenGate
