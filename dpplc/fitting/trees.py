"""Makes the parses of ``parser="tree"``: grows trees, then cuts them back to the best size."""

from dataclasses import replace
from functools import partial

import numpy as np

from dpplc.fitting.choice import Choice, Grown, Panel, choose, clearly_below, stages_at
from dpplc.fitting.parses import Parse, Parses, for_each, group_limit
from dpplc.fitting.plans import decided_codes
from dpplc.fitting.training import Training
from dpplc.fitting.trials import N_FOLDS, Stage, Trial, draw_folds, softened
from dpplc.options import FitOptions
from dpplc.parsing.columns import base_columns
from dpplc.sampling.plan import Prior, Scale

SAMPLE_ROWS = 60_000
_SAMPLE_CELLS = 1 << 23
GROUPS_PER_ROOT_ROW = 2.0
FEW_FEATURES = 3
# A tree's groups were cut apart because they differ, and held-out rows agreed. So the prior mean
# of λ is far above their number, and they share a piece only on strong evidence.
CONCENTRATION_PER_GROUP = 300.0
# In logs, for one group. The held-out rows judged the scales that the leaves had, so chains should
# stay near those; and each nearly separable group would pull them up.
SCALE_SPREAD = 0.15
MEAN_SPREAD = 0.5
# The base measure's mean is learned from this many groups, if the rarer class has this many rows
# for each. Groups with fewer are separable, and the mean would drift off with their weights.
MEAN_GROUPS, MEAN_ROWS = 50, 20


def tree_parses(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Parses:
    """Grow trees on a sample, with the size and softness that its held-out rows choose."""
    nursery = _Nursery(training, options, seed)
    grown = nursery.grow_all()
    choice = nursery.judge(grown)
    counts = training.class_counts[decided_codes(training)]
    rarer = np.minimum(counts, training.n_rows - counts)
    parses = [
        list(map(partial(_finish, choice.softness), stages_at(parse, choice.size), rarer))
        for parse in grown[: options.n_parses]
    ]
    return parses, choice.calibration


class _Nursery:
    """The sample, its folds and its columns, which all parses and classes share."""

    def __init__(
        self, training: Training, options: FitOptions, seed: np.random.SeedSequence
    ) -> None:
        self._training, self._options, self._seed = training, options, seed
        self._sample = training.sample(
            min(SAMPLE_ROWS, _SAMPLE_CELLS // training.n_features + 1000)
        )
        self._folds = draw_folds(self._sample.codes, np.random.default_rng(seed))
        self._bases = base_columns(self._sample.X)
        n_rows = len(self._sample.X)
        self._max_groups = min(
            group_limit(training, options, GROUPS_PER_ROOT_ROW * n_rows**0.5), n_rows
        )

    def grow_all(self) -> list[Grown]:
        """Grow each parse, and at least one for each fold.

        Where a tree can bend as well by itself, hinges only add variance and time. That takes
        many rows or few features, and then the first parses are grown both ways to see.
        """
        first = range(len(self._folds))
        hinged, grown = True, self._grow(first, hinged=True)
        if len(self._folds) < N_FOLDS or self._bases[0].n_columns <= FEW_FEATURES:
            plain = self._grow(first, hinged=False)
            if not clearly_below(self.judge(grown).losses, self.judge(plain).losses):
                hinged, grown = False, plain
        return grown + self._grow(range(first.stop, self._options.n_parses), hinged=hinged)

    def judge(self, grown: list[Grown]) -> Choice:
        """Return the best size and softness for these parses."""
        folds = [self._sample.codes[fold] for fold in self._folds]
        panel = Panel(grown, folds, self._options.n_parses)
        verdicts = self._training.map(panel.judge, panel.cases, packs_rows=False)
        return choose(dict(zip(panel.cases, verdicts, strict=True)))

    def _grow(self, parses: range, *, hinged: bool) -> list[Grown]:
        return for_each(self._training, parses, partial(self._stages, hinged), self._seed)

    def _stages(self, hinged: bool, parse: int, code: int, rng: np.random.Generator) -> list[Stage]:
        turn, fold = divmod(parse, len(self._folds))
        sample, held_out = self._sample, self._folds[fold]
        trial = Trial(
            np.delete(sample.X, held_out, axis=0),
            np.delete(sample.codes, held_out) == code,
            sample.X[held_out],
            None if self._options.sigma == "auto" else self._options.sigma,
            rng,
            self._training.check,
        )
        base = self._bases[(turn + fold) % 2]  # so that each fold judges both kinds of column
        return [trial.linear(self._bases[0]), *trial.tree(base, self._max_groups, hinged=hinged)]


def _finish(softness: float, stage: Stage, n_rarer: int) -> Parse:
    """Fold each column's own scale into the warp, which leaves the paper's one σ for the slopes."""
    slopes, intercept = stage.scales[:-1], float(stage.scales[-1])
    common = float(np.exp(np.log(slopes).mean())) if len(slopes) else intercept
    gains = (slopes / common).astype(np.float32)
    gate = replace(stage.gate, directions=stage.gate.directions / gains)
    spread = SCALE_SPREAD / gate.n_groups**0.5
    learns_mean = MEAN_GROUPS <= gate.n_groups <= n_rarer / MEAN_ROWS
    prior = Prior(
        concentration=CONCENTRATION_PER_GROUP * gate.n_groups,
        concentration_shape=2 + gate.n_groups / 2,
        slopes=Scale(common, spread),
        intercept=Scale(intercept, spread),
        mean=Scale(common, MEAN_SPREAD) if learns_mean else None,
    )
    return Parse(stage.warp.times(gains), softened(gate, softness), prior)
