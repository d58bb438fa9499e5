"""Shared terms, as one named CASE for each column, or pair of columns, that they read."""

from collections import defaultdict

import numpy as np

from dpplc._core.trees.terms import PAIR_STRIDE
from dpplc.array_types import Doubles
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.scorecard.cases import case, new_line, results
from dpplc.export.sql.scorecard.columns import UNSEEN, InputColumn
from dpplc.export.sql.scorecard.sheet import Sheet, UnreadableError
from dpplc.predictor.terms import Terms

_MAX_PAIRS = 50_000  # of two categories' levels


class Effects:
    """Defines each score's effects and their sum, whose names are ``totals``."""

    def __init__(self, sheet: Sheet, terms: Terms) -> None:
        self.sheet, self.terms = sheet, terms
        self._by_columns: dict[tuple[InputColumn, ...], list[int]] = defaultdict(list)
        for term in range(len(terms.sources)):
            self._by_columns[self.columns_of(term)].append(term)
        self.totals = [self._total(score) for score in range(terms.n_classes)]

    def columns_of(self, term: int) -> tuple[InputColumn, ...]:
        return tuple(self.sheet.column_of[k] for k in self.terms.sources[term].tolist() if k >= 0)

    def keys(self, terms: list[int]) -> Doubles:
        """The keys that any of these terms has, in order."""
        return np.unique(np.concatenate([[], *(self.terms.keys[self._span(t)] for t in terms)]))

    def define(self, terms: list[int], score: int) -> str:
        """Return the name of the sum of some terms that read the same columns."""
        first, *others = columns = self.columns_of(terms[0])
        if others:
            value = self._of_pair(first, others[0], terms, score)
        elif first.is_text:
            value = first.with_values(self._sum(terms, score, first.rows(first.every_case)))
        else:
            value = self._of_number(first, terms, score)
        title = " with ".join(column.source.name for column in columns)
        return self.sheet.define("effects", f"{title} effect", value, score)

    def _total(self, score: int) -> str:
        (intercept,) = results(self.terms.intercepts[[score]].astype(np.float64))
        effects = [self.define(terms, score) for terms in self._by_columns.values()]
        total = sql.total([sql.double(intercept), *effects], new_line(1))
        return self.sheet.define("totals", "sum of effects", total, score)

    def _span(self, term: int) -> slice:
        return slice(*self.terms.starts[term : term + 2])

    def _sum(self, terms: list[int], score: int, rows: np.ndarray) -> Doubles:
        """The sum of some terms on scaled rows, which unlike the model's may be float64."""
        total, rows = np.zeros(len(rows)), rows.astype(np.float64)
        for term in terms:
            keys, values = self.terms.keys[self._span(term)], self.terms.values[self._span(term)]
            first, second = self.terms.sources[term]
            x = rows[:, first] + (second >= 0) * PAIR_STRIDE * rows[:, second]
            is_found = term < self.terms.n_curves or np.isin(x, keys)
            total += is_found * np.interp(x, keys, values[:, score])
        return total

    def _of_pair(
        self, first: InputColumn, second: InputColumn, terms: list[int], score: int
    ) -> str:
        n_pairs = len(first.every_case) * len(second.every_case)
        if not (first.is_text and second.is_text) or first is second or n_pairs > _MAX_PAIRS:
            raise UnreadableError
        inner = second.rows(second.every_case)
        sums = (self._sum(terms, score, inner + row) for row in first.rows(first.every_case))
        return sql.double(first.by_case([second.by_case(results(row), depth=1) for row in sums]))

    def _of_number(self, column: InputColumn, terms: list[int], score: int) -> str:
        """A gap comes first, then any spikes, then the curve."""
        rows = column.rows(np.array([UNSEEN, np.nan])).astype(np.float64)
        present, gap = results(self._sum(terms, score, rows))
        branches = [(f"{column.name} IS NULL", gap)]
        read = {term: int(self.terms.sources[term, 0]) for term in terms}
        on_number = [
            term for term in terms if self.sheet.model.encoding.features[read[term]].is_numeric
        ]
        if not on_number:
            return sql.double(case(branches, present))
        number = read[on_number[0]]

        def sum_at(keys: Doubles, summed: list[int]) -> Doubles:
            keyed = np.tile(rows[0], (len(keys), 1))
            keyed[:, number] = keys
            return self._sum(summed, score, keyed)

        spikes = [term for term in on_number if term >= self.terms.n_curves]
        amounts = self.keys(spikes)
        branches += zip(
            column.at_keys(number, amounts), results(sum_at(amounts, terms)), strict=True
        )
        smooth = [term for term in terms if term not in spikes]
        knots = self.keys([term for term in on_number if term not in spikes])
        if not len(knots):
            (elsewhere,) = results(sum_at(np.zeros(1), smooth))
            return sql.double(case(branches, elsewhere))
        ramps, last = self.sheet.curve(number, knots, sum_at(knots, smooth))
        return sql.double(case(branches + ramps, last))
