"""The tuned values of the default recipe. ``benchmarks/defaults.py`` cross-validates them."""

from dataclasses import dataclass

from dpplc.partition.calibration import CalibrationPrior


@dataclass(frozen=True, kw_only=True)
class TermSettings:
    n_bins: int = 512
    most_knots: int = 32
    rows_per_knot: int = 25
    spike_rows: int = 5
    fewest_spikes: int = 32
    most_passes: int = 16
    tolerance: float = 0.03
    line: tuple = (0.1, 4.0, 6.0)
    rough: tuple = (0.002, 1.0, 0.3)
    smooth: tuple = (0.006, 1.0, 0.3)
    levels: tuple = (0.05, 1.0, 1.0)
    counts: tuple = (0.003, 1.0, 2.0)
    spikes: tuple = (0.001, 1.0, 1.0)
    most_paired: int = 10
    most_pair_values: int = 400_000
    pair_variances: tuple = (0.1, 0.6, 3.6)
    pair_margin: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Growth:
    n_columns: int = 20
    column_noise: float = 0.25
    most_rows: int = 50_000
    root_scale: float = 0.2
    leaf_scale: float = 0.7
    scale_worth: float = 4.0
    pooling: float = 1.0
    intercept_scale: float = 0.5
    root_passes: int = 5
    leaf_passes: int = 3
    min_rows: int = 3
    n_edges: int = 8
    n_oblique: int = 2
    oblique_rows: int = 8
    search_rows: int = 1200
    min_share: float = 0.25
    axis_share: float = 0.45
    softnesses: tuple = (0.15, 0.4, 0.8)


@dataclass(frozen=True, kw_only=True)
class FoldSettings:
    n_folds: tuple[tuple[int, int], ...] = ((15_000, 1), (6000, 2), (0, 4))
    fewest_parts: int = 4
    held_out_rows: int = 6000
    fewest_apart: int = 8
    common_share: float = 0.02


@dataclass(frozen=True, kw_only=True)
class ColumnSettings:
    screened_rows: int = 6000
    most_screened: int = 96
    level_share: float = 0.03
    level_discount: float = 0.5
    rival_effect: float = 0.2
    most_taps: int = 10
    least_bend: float = 0.03
    interaction: float = 8.0


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    folds: FoldSettings = FoldSettings()
    terms: TermSettings = TermSettings()
    columns: ColumnSettings = ColumnSettings()
    on_terms: Growth = Growth()
    geometric: Growth = Growth(
        n_columns=32,
        root_scale=0.5,
        leaf_scale=3.0,
        intercept_scale=2.0,
        root_passes=8,
        pooling=2.0,
    )
    calibration: CalibrationPrior = CalibrationPrior()
    growth_rate: float = 1.7
    patience: int = 2
    least_gain: float = 0.001
    margin: float = 0.5
    trust: float = 0.7
    recipes: tuple[str, ...] = ("on_terms", "geometric")
    rival_margin: float = 1.0
    rival_stage: int = 3
    geometric_gain: float = 0.88
    geometric_noise: float = 0.35
