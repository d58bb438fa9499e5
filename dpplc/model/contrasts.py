"""From a hyperplane's weights to the coefficients that are reported, by name and in units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.array_types import Doubles
from dpplc.errors import Error
from dpplc.features.encoding import Encoding
from dpplc.features.group_ids import look_up
from dpplc.features.table import listed, quoted
from dpplc.options import ColumnKey
from dpplc.predictor.one_hot import LinearColumns

INTERCEPT = "(intercept)"


@dataclass(frozen=True, eq=False)
class Contrasts:
    """The coefficients are ``weights @ matrix / units``: one for each name, then the intercept.

    The units are kept apart, since the square of a coefficient may overflow.
    """

    names: tuple[str, ...]
    matrix: Doubles
    units: Doubles

    @classmethod
    def of(
        cls, encoding: Encoding, columns: LinearColumns, reference: Mapping[int, int] | None = None
    ) -> "Contrasts":
        """Set each category against its average, or against its code in ``reference``."""
        names, places = list(encoding.feature_names), columns.places
        centered = columns.centered(encoding, np.eye(len(places) + 1))
        matrix, units = np.zeros((len(centered), len(names) + 1)), np.ones(len(names) + 1)
        matrix[:, places], units[places] = centered[:, :-1], columns.scaling.scale
        shifts = columns.scaling.center / columns.scaling.scale
        matrix[:, -1] = centered[:, -1] - centered[:, :-1] @ shifts
        sources, codes = encoding.one_hot_sources
        for source, code in (reference or {}).items():
            (own,) = np.nonzero(sources == source)
            base = matrix[:, own] @ (codes[own] == code)
            matrix[:, -1] += base
            if len(own) == 1 and len(levels := named_codes(encoding, source)) == 2:
                matrix[:, own[0]] -= 2 * base  # the other level takes the one feature
                names[own[0]] = level_name(encoding, source, sum(levels) - code)
            else:
                matrix[:, own] -= base[:, None]
        return cls(tuple(names), matrix, units)

    def apply(self, weights: Doubles) -> Doubles:
        return weights @ self.matrix / self.units


def named_codes(encoding: Encoding, source: int) -> list[int]:
    """Return a category's codes that have an effect of their own, the commonest first."""
    feature = encoding.features[source]
    shares = dict(zip(feature.indicated, feature.shares, strict=True))
    if not feature.is_pooled:  # of just two levels, the commoner has no feature
        n_levels = len(encoding.positions[feature.column])
        shares = dict.fromkeys(range(n_levels), 1.0) | shares
    return sorted(shares, key=lambda code: -shares[code])


def level_name(encoding: Encoding, source: int, code: int) -> str:
    column = encoding.features[source].column
    levels = list(encoding.positions[column])
    return f"{column}={levels[code]}" if code < len(levels) else f"{column} is missing"


def reference_codes(
    encoding: Encoding, reference: Mapping[ColumnKey, Any] | None
) -> dict[int, int]:
    """Return the code of each reference level, by its category's feature."""
    if not isinstance(reference, Mapping | None):
        wanted = 'a dict from columns to levels, such as {"arm": "placebo"}'
        raise Error(f"reference must be {wanted}; found {reference!r}.")
    found = {}
    for key, level in (reference or {}).items():
        try:
            source, (feature, *_) = encoding.features_of(key)
        except Error as fault:
            raise Error(f"reference cannot be used. {fault}") from None
        if not encoding.features[feature].indicated:
            raise Error(
                f"reference names {quoted(source.name)}, which has no effects by level. Only a "
                "column of text or categories has a reference level."
            )
        known = [code for code in named_codes(encoding, feature) if code < len(source.levels)]
        found[feature] = int(look_up(source.levels, [level])[0])
        if found[feature] not in known:
            choices = listed(source.levels[code] for code in known)
            raise Error(
                f"The reference level of {quoted(source.name)} must be one of {choices}; found "
                f"{quoted(level)}."
            )
    return found
