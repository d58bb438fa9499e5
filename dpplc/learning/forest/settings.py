"""Tuned values of the search for terms and trees, which benchmarks/defaults.py cross-validates."""
# ruff: noqa: RUF009  (the settings are frozen, so they can be defaults)

import math
from dataclasses import dataclass
from typing import NamedTuple

from dpplc.learning.calibration import CalibrationPrior


@dataclass(frozen=True, kw_only=True)
class FoldSettings:
    """Which rows are held out."""

    # The number of folds, by effective size: the rows, or 10 times those outside the largest class
    # if that is less. A small table needs all its rows to judge by. With fewer folds, more parses
    # share each, and their average is more like the model.
    n_folds: tuple[tuple[int, int], ...] = ((5000, 1), (2000, 2), (0, 4))
    fewest_parts: int = 4  # so that a parse learns from at least three quarters of the rows
    held_out_rows: int = 6000  # fewer cannot see the gains of large trees on a noisy table
    # Identical rows are dealt one by one if there are this many of them, and they either have
    # several labels or are more than this share of the table.
    fewest_apart: int = 8
    common_share: float = 0.02


class Hyperprior(NamedTuple):
    """How one kind of prior variance is learned. Weights count coefficients' worth of evidence."""

    guess: float  # at the variance that such terms have in common
    weight: float  # of that guess
    pooling: float  # the weight of the common variance in each term's own


@dataclass(frozen=True, kw_only=True)
class TermSettings:
    """The shared terms."""

    n_bins: int = 512  # a curve is fitted to its bins' means, so they must be narrow
    most_knots: int = 32  # a step costs their cube, and trees find what is sharper
    rows_per_knot: int = 25
    knots_a_row: float = 2.0  # over all the curves of a wide table
    # A number has spikes if more than ``fewest_spikes`` of its values each come this often. With
    # fewer, the curve has about a knot for each.
    spike_rows: int = 5
    min_level_count: int = 2  # rarer pairs and spikes have no effect of their own
    fewest_spikes: int = 32
    # Noisy tables settle in a few passes. Separable ones never do, as their slopes keep growing.
    most_passes: int = 16
    tolerance: float = 0.03
    # So many classes are fitted as one softmax: each of them is too rare to be a probit against the
    # rest. Their passes undo a part of one another's.
    softmax_classes: float = math.inf
    softmax_tolerance: float = 0.05
    softmax_passes: int = 8
    guessed_terms: int = 20  # more terms than this share the variances that are guessed for so many
    # One slope says little about its own variance, so slopes share a mixture of variances; their
    # pooling is the weight of the guess at that. Bends are pooled lightly, since most columns have
    # none and a few have large ones.
    line: Hyperprior = Hyperprior(0.25, 2.0, 8.0)
    rough: Hyperprior = Hyperprior(0.002, 1.0, 0.3)
    smooth: Hyperprior = Hyperprior(0.006, 1.0, 0.3)
    levels: Hyperprior = Hyperprior(0.05, 1.0, 1.0)
    counts: Hyperprior = Hyperprior(0.003, 1.0, 2.0)  # of the slope on the log of a level's count
    spikes: Hyperprior = Hyperprior(0.001, 1.0, 1.0)
    # The strongest categories are paired. Time goes as their square, and a model stores each value.
    most_paired: int = 10
    most_pair_values: int = 300_000
    # A number of few values is paired too, in tables of up to so many cells, which are all stored.
    number_cells: int = 0
    # The variances that all pairs may have between them, and the standard errors by which each
    # must beat the last.
    pair_variances: tuple[float, ...] = (0.1, 0.4, 1.6, 6.4, 25.0)
    pair_margin: float = 1.0
    pair_pooling: float = 2.0  # in cells: the weight of their common variance in each one's share
    least_pair_gain: float = 0.0  # as a share of the loss


@dataclass(frozen=True, kw_only=True)
class ColumnSettings:
    """How the candidates for the pieces' columns are ranked. Effects are in probit units."""

    # The screen for interactions costs these rows times the square of the candidates.
    screened_rows: int = 3000
    most_screened: int = 96  # numbers, and as many levels
    level_share: float = 0.03  # a rarer level cannot fill one side of a cut
    level_discount: float = 0.5  # its category's own term competes for a place too
    rival_effect: float = 0.2  # what another class's sum of terms is taken to be worth
    most_rivals: int = 9
    # A term's value is a candidate if it is among the furthest from a straight line.
    most_exposed: int = 10
    all_exposed: int = 200  # over all the classes
    least_bend: float = 0.03
    # A category is tried as a parse if it has more levels than cuts on indicators would serve, and
    # their slopes differ by so many standard errors, and add this much variance to the margin.
    fewest_levels: int = 8
    level_margin: float = 3.0
    least_spread: float = 0.02
    sloped_columns: int = 16
    grouped_rows: int = 20_000  # on which that is tested, over all the classes
    level_rows: int = 4  # a level needs these for a group of its own


@dataclass(frozen=True, kw_only=True)
class GrowthSettings:
    """One kind of tree. The defaults are for trees on shared terms."""

    on_terms: bool = True  # whether the terms are an offset to its pieces, and give it columns
    by_level: bool = False  # whether its first cuts part the levels of a category
    # Those that a piece sees. A row costs their square. Between these limits, there is one for so
    # many rows. Cuts may also read as many others as make up ``cut_columns``.
    n_columns: tuple[int, int] = (20, 20)
    rows_a_column: int = 400
    cut_columns: int = 64
    column_noise: float = 0.25  # in logs, on each candidate's worth
    # A larger leaf is fitted to this many rows, of a table whose classes are not far from even. The
    # chain sees them all.
    fitted_rows: int = 5000
    # Guesses at the prior's scale: of the root's slopes, of later leaves' slopes, and of the root's
    # intercept. A leaf is expected to be steeper than a whole table.
    root_scale: float = 0.2
    leaf_scale: float = 0.7
    intercept_scale: float = 0.5
    # In weights' worth of evidence: that guess, and the common scale in each column's own.
    scale_worth: float = 4.0
    pooling: float = 1.0
    mean_step: float = 0.0  # of the way to the leaves' mean, by which the prior's moves at a time
    root_passes: int = 3  # of expectation propagation; children start from their parent's sites
    stage_passes: int = 1
    early_passes: int = 3  # while the leaves are few, and the scales far from where they settle
    # Few and random candidates make the parses differ, which is worth more than better trees.
    axis_share: float = 0.4
    promise: float = 0.8  # the share of its parent's score that is hoped of a new leaf
    n_oblique: int = 2
    n_edges: int = 4  # at least
    rows_an_edge: int = 100
    oblique_rows: int = 8  # for each column, since a direction is itself fitted to the labels
    # A larger leaf is searched on about that many rows, or so many for the root of its own.
    search_rows: int = 600
    rows_a_root: float = 6.0
    side_prior: float = 0.5  # curvature that a side is credited with, lest one odd row win a cut
    side_share: float = 0.1  # and this share of the leaf's, since even cuts average better
    # Half-widths of a soft cut, in standard deviations of its leaf's rows across it. A cut is
    # narrower if that raises its score, a χ², by so much.
    softnesses: tuple[float, float, float] = (0.15, 0.4, 0.8)
    sharper_by: float = 4.0

    def most_columns(self, n_rows: int) -> int:
        return min(max(n_rows // self.rows_a_column, self.n_columns[0]), self.n_columns[1])


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The whole search. Margins are in standard errors of the held-out loss."""

    folds: FoldSettings = FoldSettings()
    # A softmax needs the calibration, and trees make up for terms that stop short.
    terms: TermSettings = TermSettings(most_passes=12, softmax_classes=12, number_cells=8192)
    columns: ColumnSettings = ColumnSettings()
    on_terms: GrowthSettings = GrowthSettings()
    # With no terms the pieces carry the whole boundary, and averaging favours a broad prior.
    geometric: GrowthSettings = GrowthSettings(
        on_terms=False,
        n_columns=(24, 96),
        root_scale=0.5,
        leaf_scale=3.0,
        intercept_scale=2.0,
        scale_worth=20.0,
        root_passes=7,
        stage_passes=3,  # since its leaves are often nearly separable
        sharper_by=12.0,
        n_edges=8,
        side_prior=0.3,
        side_share=0.2,
    )
    # Nearly flat pieces, for labels that follow thresholds.
    sharp: GrowthSettings = GrowthSettings(
        on_terms=False,
        n_columns=(2, 2),
        root_scale=0.5,
        leaf_scale=1.5,
        intercept_scale=2.0,
        axis_share=0.7,
        early_passes=1,
        n_oblique=0,
        n_edges=8,
        search_rows=1000,
        side_prior=0.2,
        side_share=0.0,
        sharper_by=2.0,
    )
    # A category's levels as the groups: on the terms, and as in the paper, with none. A level has
    # few rows, so their common mean and spread take many passes to settle.
    levels_on_terms: GrowthSettings = GrowthSettings(by_level=True, root_passes=8, mean_step=0.7)
    levels: GrowthSettings = GrowthSettings(
        on_terms=False, by_level=True, root_scale=0.5, root_passes=24, mean_step=0.7
    )
    calibration: CalibrationPrior = CalibrationPrior()
    kinds: tuple[str, ...] = ("levels_on_terms", "levels", "on_terms", "sharp", "geometric")
    # Wide pieces with no terms cost most. They wait until others have saved this share of the loss.
    geometric_gain: float = 0.02
    # Of so many classes, a tree learns from its own class's rows and, for each of them, at most so
    # many others that the terms are in doubt about and so many at random. That costs some accuracy.
    thinned_classes: int = 12
    hard_rows: float = 16.0
    easy_rows: float = 3.0
    n_judges: int = 2  # the parses of each kind that hold out any one fold
    growth_rate: float = 2.0  # in leaves, from one stage to the next
    # Each stage must save this share of the loss, and growth ends when so many in a row have not.
    # The first cuts often gain little, so it goes on until the leaves have this many weights for
    # the root of a tree's rows.
    least_gain: float = 0.001
    patience: int = 2
    steady_leaves: int = 24  # past so many, the loss is smooth, and one such stage is enough
    least_weights: float = 2.0
    clear_lead: float = 0.08  # in the loss, past which a kind adds nothing to a mixture
    # Smaller trees stand or fall by luck in their first cuts, which no average mends. So they are
    # judged as they are, and any that nobody judges get a stage more.
    lucky_leaves: int = 8
    margin: float = 2.5  # by which trees must beat the terms alone; linear tables seldom reach it
    # Half that will do if they save this share of the loss, which is then in a few rows.
    large_gain: float = 0.15
    trust: float = 0.7  # in the 1/k law, since parses that hold out the same rows are more alike
    # The numbers of parses that a model may have, and the share of the loss that each further one
    # must save.
    n_parses: tuple[int, ...] = (4, 8, 16, 32)
    parse_gain: float = 0.0005
    # Past so many rows times classes, that share grows with them, as a parse's time does.
    costly_rows: int = 100_000
