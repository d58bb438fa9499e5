"""Crossed groupings: their levels for the chain, and their effects as tables of shared terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpplc.array_types import Indices, Singles
from dpplc.features.encoding import Encoding
from dpplc.predictor.terms import Terms
from dpplc.sampling.posterior import Posterior

_BY_TERM_OR_KEY = "sources", "keys", "values", "means", "variances", "unseen_variances"


@dataclass(frozen=True)
class Crossing:
    """The feature of each crossed grouping, its column's name, and its number of levels."""

    sources: tuple[int, ...]
    names: tuple[str, ...]
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, encoding: Encoding) -> "Crossing":
        """They are the categories that have no one-hot features."""
        found = [(k, f.column) for k, f in enumerate(encoding.features) if not f.indicated]
        found = [(k, name) for k, name in found if encoding.is_code[k]]
        sizes = tuple(len(encoding.positions[name]) for _, name in found)
        return cls(tuple(k for k, _ in found), tuple(name for _, name in found), sizes)

    def levels(self, X: Singles) -> Indices:
        """Return scaled rows' levels, numbered together from 1. A new one or a gap is 0."""
        codes = X[:, list(self.sources)].astype(np.intp)
        firsts = np.cumsum([1, *self.sizes])[:-1]
        return np.where((codes >= 0) & (codes < self.sizes), firsts + codes, 0)

    def added_to(self, terms: Terms | None, posteriors: Sequence[Posterior]) -> Terms | None:
        """Return the terms and then a table for each grouping, given each class's posterior."""
        if not self.sizes:
            return terms
        effects = [p.crossed_effects for p in posteriors if p.crossed_effects is not None]
        scales = [p.crossed_scale for p in posteriors if p.crossed_scale is not None]

        def by_class(arrays: list[np.ndarray]) -> Singles:
            return np.column_stack(
                [array.mean(axis=(0, 1), dtype=float) for array in arrays]
            ).astype(np.float32)

        starts, zeros = np.cumsum([0, *self.sizes], dtype=np.int64), np.zeros(len(effects), "f4")
        values = by_class(effects)
        tables = Terms(
            n_curves=0,
            sources=np.array([(source, -1) for source in self.sources], np.int32),
            starts=starts,
            keys=np.concatenate([np.arange(size, dtype=np.float64) for size in self.sizes]),
            values=values,
            intercepts=zeros,
            exposed=np.empty((0, 2), np.int32),
            means=np.zeros((len(self.sizes), len(zeros)), np.float32),
            variances=by_class([(e - values[:, k]) ** 2 for k, e in enumerate(effects)]),
            unseen_variances=by_class([scale**2 for scale in scales]),
            gain_variances=zeros,
        )
        if terms is None:
            return tables
        both: dict[str, Any] = {
            n: np.concatenate([getattr(terms, n), getattr(tables, n)]) for n in _BY_TERM_OR_KEY
        }
        return replace(terms, starts=np.append(terms.starts, terms.starts[-1] + starts[1:]), **both)

    def taken_as_known(self, terms: Terms) -> Terms:
        """Return the terms with no doubt about the known levels, for use with their draws."""
        variances = terms.variances.copy()
        variances[len(variances) - sum(self.sizes) :] = 0
        return replace(terms, variances=variances)

    def departures(self, posterior: Posterior, terms: Terms, k: int) -> Singles:
        """Return each draw of the effects less those in class k's tables, by level from 0."""
        assert posterior.crossed_effects is not None
        draws = posterior.crossed_effects.reshape(-1, sum(self.sizes)).T
        return np.pad(draws - terms.values[-len(draws) :, k, None], ((1, 0), (0, 0)))
