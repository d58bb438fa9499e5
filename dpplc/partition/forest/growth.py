"""Grows a tree of cuts in stages, each with about 1.7 times the leaves of the last."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dpplc.partition.forest.cuts import ScoredCut, find_cut
from dpplc.partition.forest.leaves import Leaves
from dpplc.partition.gates import TreeGate

GROWTH = 1.7


@dataclass
class _Tip:
    """A leaf: the cut and the side that it hangs from, and its own best cut once searched."""

    parent: tuple[int, int] | None
    searched: bool = False
    cut: ScoredCut | None = None


@dataclass
class _Tree:
    n_columns: int
    tips: list[_Tip] = field(default_factory=lambda: [_Tip(None)])
    cuts: list[ScoredCut] = field(default_factory=list)
    parents: list[tuple[int, int] | None] = field(default_factory=list)

    def split(self, chosen: dict[int, ScoredCut]) -> None:
        """Replace the chosen tips by their children, keeping the tips in order."""
        tips = []
        for j, tip in enumerate(self.tips):
            if j not in chosen:
                tips.append(tip)
                continue
            tips += [_Tip((len(self.cuts), side)) for side in (0, 1)]
            self.cuts.append(chosen[j])
            self.parents.append(tip.parent)
        self.tips = tips

    def gate(self) -> TreeGate:
        if not self.cuts:
            return TreeGate.single(self.n_columns)
        children = np.empty((len(self.cuts), 2), np.int32)
        for cut, parent in enumerate(self.parents[1:], 1):
            children[parent] = cut
        for group, tip in enumerate(self.tips):
            children[tip.parent] = ~group
        return TreeGate(
            np.array([cut.direction for cut in self.cuts]),
            np.array([cut.threshold for cut in self.cuts], np.float32),
            np.array([cut.spread for cut in self.cuts], np.float32),
            children,
        )


def stage_sizes(max_groups: int) -> list[int]:
    """Return the numbers of leaves to aim for after the first, evenly spaced in logs."""
    n_stages = round(math.log(max_groups, GROWTH))
    return sorted({round(max_groups ** (k / n_stages)) for k in range(1, n_stages + 1)} - {1})


def grow(leaves: Leaves, max_groups: int, rng: np.random.Generator) -> Iterator[TreeGate]:
    """Split one leaf into more and more, best cuts first, and yield the gate of each stage.

    At each yield, ``leaves`` holds that stage's fits. A cut's width is the standard deviation of
    its leaf's rows across it.
    """
    tree = _Tree(leaves.means.shape[1] - 1)
    yield tree.gate()
    for target in stage_sizes(max_groups):
        for j, tip in enumerate(tree.tips):
            if not tip.searched:
                tip.searched, tip.cut = True, find_cut(leaves[j], rng)
        found = [(j, tip.cut) for j, tip in enumerate(tree.tips) if tip.cut is not None]
        chosen = dict(sorted(found, key=lambda pair: -pair[1].score)[: target - len(leaves)])
        if not chosen:
            return
        tree.split(chosen)
        leaves.split({j: cut.goes_right for j, cut in chosen.items()})
        yield tree.gate()
