"""Turns parses into members: warp the rows, route them, and sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from dpplc.array_types import Doubles, Singles
from dpplc.features.sparse import ScaledRows
from dpplc.fitting.defaults import TREES
from dpplc.fitting.training import Training
from dpplc.learning.members import member_of
from dpplc.model.state import Posteriors
from dpplc.predictor.gates import NearestGate, TreeGate
from dpplc.predictor.members import Member
from dpplc.predictor.predictor import Members
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.rowstore.blocks import Transform
from dpplc.rowstore.in_memory import MOST_SHARING
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import Posterior

_HALF = np.finfo(np.float16).max  # a model file stores half precision in half the bytes


@dataclass(frozen=True, eq=False)
class Chains:
    """How to sample one class under one parse."""

    name: str  # a checkpoint files the chains under this and their class
    warp: Warp
    gate: TreeGate | NearestGate
    plan: ChainPlan
    seed: np.random.SeedSequence
    count: int = 1
    on_terms: bool = True
    center: Doubles | None = None  # as a `Grouping` has it


def draw_members(
    training: Training, by_parse: Sequence[Sequence[Chains]], terms: Terms | None = None
) -> tuple[Members, Posteriors]:
    """Sample each parse's classes on all the rows. Ctrl-C leaves out the parses that lack one."""
    is_shared = terms is not None and terms.n_classes <= MOST_SHARING
    extended = training.extended(terms.extend) if terms and is_shared else training
    classes = range(len(training.decided_codes))

    def draw(job: tuple[int, int]) -> tuple[tuple[int, int], tuple[Member, Posterior]]:
        chains, code = by_parse[job[0]][job[1]], training.decided_codes[job[1]]
        warp, gate, has_offset = chains.warp, chains.gate, terms is not None and chains.on_terms
        transform: Transform = warp.transform
        if terms is not None and has_offset:
            whole = warp.with_copy_of(training.n_features + job[1])
            transform = whole.transform if is_shared else _on_own(terms, whole, training.n_features)
        posterior = (extended if has_offset else training).posterior(
            gate.route,
            gate.n_groups,
            code,
            chains.plan,
            chains.seed,
            f"{chains.name}class {code + 1}",
            chains.count,
            warp=transform,
            has_offset=has_offset,
            center=chains.center,
        )
        if chains.center is not None:
            center = chains.center.astype(np.float32)
            weights = posterior.piece_weights + center
            if (
                chains.plan.moves == TREES.chains.brief_moves
            ):  # small groups leave the rest to chance
                weights = weights.clip(-_HALF, _HALF).astype(np.float16).astype(np.float32)
            posterior = replace(
                posterior, piece_weights=weights, base_mean=posterior.base_mean + center
            )
        return job, (member_of(posterior, warp, gate, chains.on_terms), posterior)

    drawn = dict(extended.map(draw, product(range(len(by_parse)), classes), partial=True))
    if not (whole := [p for p in range(len(by_parse)) if all((p, k) in drawn for k in classes)]):
        raise KeyboardInterrupt
    members = tuple(tuple(drawn[p, k][0] for p in whole) for k in classes)
    return members, tuple(tuple(drawn[p, k][1] for p in whole) for k in classes)


def _on_own(terms: Terms, warp: Warp, n_features: int) -> Transform:
    """Return the warp of extended rows as a function of plain ones."""
    sources, is_added = warp.sources.copy(), warp.sources >= n_features
    needed, places = terms.for_places(sources[is_added] - n_features)
    sources[is_added] = n_features + places
    return partial(_extended_and_warped, needed, replace(warp, sources=sources))


def _extended_and_warped(terms: Terms, warp: Warp, X: ScaledRows) -> Singles:
    return warp.transform(terms.extend(X))
