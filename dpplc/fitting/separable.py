"""Makes the parses of ``parser="separable"``."""

from dataclasses import replace

import numpy as np

from dpplc.fitting.parses import Parse, Parses, for_each, group_limit
from dpplc.fitting.plans import decided_codes
from dpplc.fitting.training import Training
from dpplc.options import FitOptions
from dpplc.parsing.columns import base_columns
from dpplc.parsing.selection import telling_columns
from dpplc.parsing.separable import SeparableParse, parse_separable
from dpplc.parsing.warp import Warp
from dpplc.sampling.plan import Prior, Scale

# The gate keeps these rows and measures the distance to each, for every row that it routes.
SAMPLE_ROWS = 10_000
ROWS_PER_GROUP = 10
_PRIOR = Prior(concentration_shape=1.0, slopes=Scale(1.0, 1.0), intercept=Scale(2.0, 1.0))


def separable_parses(
    training: Training, options: FitOptions, seed: np.random.SeedSequence
) -> Parses:
    """Gather separable groups in a sample, and count the rows of the whole table left over."""
    sample = training.sample(SAMPLE_ROWS)
    straight, _ = base_columns(sample.X)
    max_groups = group_limit(training, options, len(sample.X) / ROWS_PER_GROUP)

    def gather(_: int, code: int, rng: np.random.Generator) -> tuple[Warp, SeparableParse]:
        positive = sample.codes == code
        warp = telling_columns(straight, sample.X, positive, rng)
        return warp, parse_separable(warp.transform(sample.X), positive, max_groups, rng)

    codes = decided_codes(training)
    parses = [
        [_finish(training, code, *gathered) for code, gathered in zip(codes, parse, strict=True)]
        for parse in for_each(training, range(options.n_parses), gather, seed)
    ]
    return parses, None


def _finish(training: Training, code: int, warp: Warp, parse: SeparableParse) -> Parse:
    training.check()
    counts = training.count(lambda X: parse.cells(warp.transform(X)), 2 * len(parse.planes))
    below, above = counts[0::2].sum(axis=0), counts[1::2].sum(axis=0)
    n_leftovers = int(below[code] + above.sum() - above[code])
    return Parse(warp, replace(parse.gate, n_leftovers=n_leftovers), _PRIOR)
