"""Fits the default model: several parses, each with the posterior of each class given it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from dpplc.fitting.choice import Candidate, Choice, choose
from dpplc.fitting.training import Block, Training
from dpplc.fitting.trials import Stage, Trial, draw_folds, softened
from dpplc.model.ensemble import Ensemble, Member, Moments
from dpplc.options import FitOptions
from dpplc.parsing.columns import base_columns
from dpplc.posterior import Posterior
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.seeds import child_seed
from dpplc.threads import single_blas_thread

SAMPLE_ROWS = 60_000
MAX_GROUPS = 256
GROUPS_PER_ROOT_ROW = 1.5
N_WARMUP, N_DRAWS = 15, 32
SPREAD = 0.5
CONC = (1.0, 1.0)
INIT = "auto"
_FOLDS, _TRIALS, _CHAINS = range(3)


def fit_parsed(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Parse the rows, and draw each class's posterior under each parse."""
    with single_blas_thread():
        return _Fitter(training, options, seed).fit()


@dataclass(frozen=True)
class _Fitter:
    training: Training
    options: FitOptions
    seed: np.random.SeedSequence

    @property
    def classes(self) -> range:
        n_classes = len(self.training.class_counts)
        return range(n_classes == 2, n_classes)

    def fit(self) -> Ensemble:
        sample = self.training.sample(SAMPLE_ROWS)
        candidates = self.grow(sample)
        choice = choose(candidates, sample.codes, self.training.class_counts)

        def draw(parse: int) -> list[Member]:
            stages = candidates[parse].at(choice.size)
            return [
                self.member(parse, c, s, choice) for c, s in zip(self.classes, stages, strict=True)
            ]

        by_parse = self.training.map(draw, range(self.options.n_parses), partial=True)
        members = tuple(zip(*by_parse, strict=True))
        return Ensemble(self.training.n_features, members, choice.calibration)

    def rng(self, *path: int) -> np.random.Generator:
        return np.random.default_rng(child_seed(self.seed, *path))

    def grow(self, sample: Block) -> list[Candidate]:
        folds = draw_folds(sample.codes, self.rng(_FOLDS))
        bases = base_columns(sample.X)
        sigma = None if self.options.sigma == "auto" else self.options.sigma
        max_groups = self.options.max_groups
        if max_groups == "auto":
            max_groups = min(int(GROUPS_PER_ROOT_ROW * len(sample.X) ** 0.5), MAX_GROUPS)

        def stages(job: tuple[int, int]) -> list[Stage]:
            parse, code = job
            turn, fold = divmod(parse, len(folds))
            X, codes = (np.delete(part, folds[fold], axis=0) for part in (sample.X, sample.codes))
            rng = self.rng(_TRIALS, parse, code)
            trial = Trial(X, codes == code, sample.X[folds[fold]], sigma, rng)
            return [trial.linear(bases[0]), *trial.tree(bases[(turn + fold) % 2], max_groups)]

        parses, n = range(max(self.options.n_parses, len(folds))), len(self.classes)
        grown = self.training.map(stages, product(parses, self.classes))
        return [Candidate(folds[p % len(folds)], grown[p * n : (p + 1) * n]) for p in parses]

    def member(self, parse: int, code: int, stage: Stage, choice: Choice) -> Member:
        options = self.options
        common = float(np.exp(np.log(stage.scales[:-1]).mean())) if stage.warp.n_columns else 1.0
        gains = (stage.scales[:-1] / common).astype(np.float32)
        warp = stage.warp.times(gains)
        gate = softened(
            replace(stage.gate, directions=stage.gate.directions / gains), choice.softness
        )
        prior = Prior(
            concentration=CONC[0],
            concentration_shape=CONC[1],
            slopes=Scale(common, SPREAD),
            intercept=Scale(stage.scales[-1], SPREAD),
        )
        plan = ChainPlan(
            n_warmup=N_WARMUP, n_draws=N_DRAWS, sampler=options.sampler, prior=prior, init=INIT
        )
        if options.sigma != "auto":
            prior = replace(prior, slopes=Scale(options.sigma), intercept=Scale(options.sigma))
        if options.concentration != "auto":
            prior = replace(prior, concentration=options.concentration, concentration_shape=None)
        plan = replace(plan, prior=prior)
        if options.n_warmup != "auto":
            plan = replace(plan, n_warmup=options.n_warmup)
        if options.n_draws != "auto":
            plan = replace(plan, n_draws=options.n_draws)
        posterior = self.training.posterior(
            gate.route,
            gate.n_groups,
            code,
            plan,
            child_seed(self.seed, _CHAINS, parse, code),
            f"parse {parse + 1}, class {code + 1}",
            1 if options.n_chains == "auto" else options.n_chains,
            warp=warp.transform,
        )
        return Member(gate, _moments(posterior), posterior, warp)


def _moments(posterior: Posterior) -> Moments:
    return Moments.gaussian(*posterior._moments())
