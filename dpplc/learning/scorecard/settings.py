"""Tuned values of the search for a scorecard."""
# ruff: noqa: RUF009  (the settings are frozen, so they can be defaults)

from dataclasses import dataclass

from dpplc.learning.forest.settings import FoldSettings, TermSettings


@dataclass(frozen=True, kw_only=True)
class ScorecardSettings:
    """Tuned values. Effects are in probit units."""

    # Held-out rows settle only the pairs and one gain, so fewer are needed than trees need.
    folds: FoldSettings = FoldSettings(n_folds=((3000, 1), (0, 2)))
    # A table of pairs is hard to read, so it must pay clearly.
    terms: TermSettings = TermSettings(least_pair_gain=0.015)
    gain_precision: float = 30.0  # of the prior that holds the terms' gain to 1
    least_effect: float = 0.02  # a term with a smaller standard deviation over the rows is left out
    # A knot, a spike or a pair's value stays if it matters by this many of its standard deviations.
    tolerance_in_sd: float = 0.5
    decimals: int = 3
    max_leaves: int = 8
    sample_rows: int = 12_000
    most_screened: int = 64
    n_columns: int = 14  # that the search sees
    most_slopes: int = 8  # that the pieces keep, besides those of the columns that are cut
    least_z: float = 2.5  # of a slope that is kept
