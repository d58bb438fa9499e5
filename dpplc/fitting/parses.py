"""What the two parsers share: their product, their cap on groups, and how their jobs are run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias, TypeVar

import numpy as np

from dpplc.fitting.plans import decided_codes
from dpplc.fitting.training import Training
from dpplc.model.ensemble import Calibration
from dpplc.options import FitOptions
from dpplc.parsing.gates import NearestGate, TreeGate
from dpplc.parsing.warp import Warp
from dpplc.sampling.plan import Prior
from dpplc.seeds import child_seed

Result = TypeVar("Result")

MAX_GROUPS = 128


@dataclass(frozen=True)
class Parse:
    """All that one class's chain needs besides the rows."""

    warp: Warp
    gate: TreeGate | NearestGate
    prior: Prior


# By parse and then by class; and the calibration of their average.
Parses: TypeAlias = tuple[Sequence[Sequence[Parse]], Calibration | None]


def group_limit(training: Training, options: FitOptions, suited: float) -> int:
    """Return the most groups that a parse may have, given the number that suits its rows."""
    most = min(int(suited), MAX_GROUPS) if options.max_groups == "auto" else options.max_groups
    return max(min(most, training.max_groups), 1)


def for_each(
    training: Training,
    parses: range,
    job: Callable[[int, int, np.random.Generator], Result],
    seed: np.random.SeedSequence,
) -> list[list[Result]]:
    """Run a job on the sample, with a generator of its own, for each parse and each class."""
    codes = decided_codes(training)
    results = training.map(
        lambda path: job(*path, np.random.default_rng(child_seed(seed, *path))),
        product(parses, codes),
        packs_rows=False,
    )
    return [results[start : start + len(codes)] for start in range(0, len(results), len(codes))]
