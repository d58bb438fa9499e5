"""All that turns a table into probabilities. The scorer, `capi` and every export read it.

A class's *pooled* probability is the average over its members of Σ gate weight · Φ(t), with ``t``
as in `Moments`. A `Calibration` turns those into the classes' probabilities. With none, two
classes take the pooled probability as it is, and more normalise ``pooled + SHARE_FLOOR``.

Of more than two classes, one may be the *anchor*. Its log odds are those of its own pooled
probability, plus its offset, and the others share what it leaves as above. So it is monotone
wherever its own members are, whatever its rivals do.
"""

import datetime
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.scoring import EnsembleScorer
from dpplc.array_types import Doubles, Floats, Singles
from dpplc.chunks import cut_rows
from dpplc.errors import Error
from dpplc.features.encoder import encode
from dpplc.features.encoding import Encoding
from dpplc.features.group_ids import look_up, plain
from dpplc.features.labels import decided_codes
from dpplc.features.scaling import Scaling
from dpplc.features.table import Table, as_text, listed, quoted
from dpplc.invariants import require
from dpplc.predictor.card import Card
from dpplc.predictor.gates import GivenGate, TreeGate
from dpplc.predictor.link import Calibration
from dpplc.predictor.members import Member
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.one_row import RowScorer
from dpplc.predictor.sparse_rows import SparseScorer
from dpplc.predictor.terms import Terms
from dpplc.threads import cached_property, count_threads, map_ahead

Codes: TypeAlias = NDArray[np.int32] | None
Members: TypeAlias = tuple[tuple[Member, ...], ...]  # by scored class, then by parse

_CHUNK_ROWS = 2048


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """Of two classes only the second is *scored*, and has members. Of more, each is.

    ``group_ids`` are the given groups in sorted order, or None if the rows were parsed. With shared
    ``terms``, members read extended rows. A compact model has ``cards``, one for each scored class,
    and a scorecard is a compact model that has terms. ``positive`` is the code of the class that
    thresholds and readings speak of.
    """

    classes: np.ndarray
    positive: int
    encoding: Encoding
    scaling: Scaling
    members: Members
    group_ids: tuple[Any, ...] | None = None
    terms: Terms | None = None
    calibration: Calibration | None = None
    anchor: int | None = None
    cards: tuple[Card, ...] = ()

    def __post_init__(self) -> None:
        labels, ids, n_scored = self.classes.tolist(), self.group_ids or (), len(self.members)
        is_list = self.classes.ndim == 1 and self.classes.dtype.kind in "biufUMm"
        require(is_list and len(set(labels)) == len(labels) > 1, "classes must be distinct labels")
        require(0 <= self.positive < len(labels), "the positive class must be one of the classes")
        require(all(map(_is_id, ids)) and len(set(ids)) == len(ids), "group ids must be distinct")
        require(len(self.scaling.scale) == self.n_features, "each feature must have one scale")
        require(n_scored == len(self.decided_codes) and all(self.members), "classes need members")
        require(self.anchor is None or 0 <= self.anchor < n_scored > 2, "no such anchor")
        fits = self.calibration is None or len(self.calibration.offsets) == n_scored
        require(fits, "a calibration must have an offset for each scored class")
        if (terms := self.terms) is not None:
            are_read = np.all(terms.sources < self.n_features)
            require(are_read and terms.n_classes == n_scored, "terms must match the model")
        read = np.concatenate([member.warp.sources for _, member in self.each_member])
        require(np.all(read < self.n_extended), "members must read the features")
        for _, member in self.each_member:
            n_known = member.gate.n_known if isinstance(member.gate, GivenGate) else None
            require(n_known == (self.group_ids and len(ids)), "each given group must have an id")
        require(len(self.cards) in (0, n_scored), "each scored class must have a card, or none")
        for card, (member, *others) in zip(self.cards, self.members, strict=False):
            sources = self.encoding.one_hot_sources[0][card.columns.places]
            fits = all(np.array_equal(sources, own.warp.sources) for own in (member, card.columns))
            fits &= member.on_terms and not others
            fits &= bool(ids) or isinstance(member.gate, TreeGate)
            require(fits and len(card.pieces) >= (len(ids) or member.gate.n_groups), "a stray card")

    @property
    def n_features(self) -> int:
        return len(self.encoding.features)

    @property
    def n_extended(self) -> int:
        """The length of an extended row."""
        return self.n_features + (0 if self.terms is None else self.terms.n_added)

    @property
    def n_scored(self) -> int:
        return len(self.members)

    @property
    def n_columns(self) -> int:
        """The most that any member sees."""
        return max(member.warp.n_columns for _, member in self.each_member)

    @property
    def labels(self) -> list[str]:
        return list(map(as_text, self.classes))

    @property
    def offsets(self) -> Doubles:
        return np.zeros(self.n_scored) if self.calibration is None else self.calibration.offsets

    @property
    def term_weight(self) -> float:
        return 0.0 if self.calibration is None else self.calibration.term_weight

    @property
    def decided_codes(self) -> range:
        """The codes of the scored classes."""
        return decided_codes(len(self.classes))

    @property
    def each_member(self) -> list[tuple[int, Member]]:
        """Every member, after its class's place among the scored ones."""
        return [(k, member) for k, own in enumerate(self.members) for member in own]

    @property
    def is_scorecard(self) -> bool:
        return bool(self.cards) and self.terms is not None and not self.group_ids

    @cached_property
    def scorer(self) -> EnsembleScorer:
        return EnsembleScorer(self)

    @cached_property
    def row_scorer(self) -> RowScorer:
        return RowScorer(self)

    @cached_property
    def sparse_scorer(self) -> SparseScorer:
        return SparseScorer.of(self)

    @cached_property
    def one_hot(self) -> LinearColumns:
        """The columns of the first member of each class, with given groups."""
        return LinearColumns.whole(self.encoding, self.scaling)

    def class_code(self, label: Any) -> int:
        """Return a label's position among the classes. None is the positive class."""
        if label is None:
            return self.positive
        code = int(look_up(tuple(map(plain, self.classes)), [label])[0])
        if code < 0:
            raise Error(f"label must be one of {listed(self.classes)}; found {quoted(label)}.")
        return code

    def scored(self, code: int) -> int:
        """Return the place of the members that decide a class. Two classes share theirs."""
        return code if len(self.classes) > 2 else 0

    def sign_of(self, code: int) -> int:
        """Return -1 for the first of two classes, which has the second's weights turned round."""
        return -1 if len(self.classes) == 2 and code == 0 else 1

    def scaled(self, table: Table) -> Singles:
        """Return a table's features as the members see them."""
        return self.encoding.transform(table, self.scaling)

    def scaled_cells(self, column: str, cells: Doubles) -> Singles:
        """Return scaled rows with these cells, as `encoder` has them, and 0 for other columns."""
        table, points = self.encoding.feature_table(None, self.scaling)
        own = self.encoding.features_of(column)[1]
        table[:, 6], found = 0, np.empty((len(cells), len(own)), np.float32)
        encode(table[own], points, np.asarray(cells, np.float64)[:, None], found)
        rows = np.zeros((len(cells), self.n_features), np.float32)
        rows[:, own] = found
        return rows

    def extended(self, X: Singles) -> tuple[Singles, Doubles]:
        """Return the rows that members read, and each one's sum of terms for each scored class."""
        if self.terms is None:
            return X, np.zeros((len(X), len(self.members)))
        X = self.terms.extend(X)
        return X, X[:, self.n_features : self.n_features + len(self.members)].astype(np.float64)

    def predict_proba(self, X: Singles, groups: Codes = None, n_jobs: int | None = 1) -> Doubles:
        """Return the probabilities, of shape (rows, classes), of scaled rows.

        ``groups`` holds each row's given group, or -1 if unseen; None means all unseen.
        """
        X = np.ascontiguousarray(X, np.float32)
        codes = None if groups is None else np.ascontiguousarray(groups, np.int32)
        probabilities, scorer = np.empty((len(X), len(self.classes))), self.scorer

        def fill(rows: slice) -> None:
            scorer.fill(X[rows], None if codes is None else codes[rows], probabilities[rows])

        runs = cut_rows(len(X), _CHUNK_ROWS)
        list(map_ahead(fill, runs, count_threads(n_jobs) if len(runs) > 1 else 1))
        return probabilities

    def combine(self, pooled: Floats, sums: Floats | None = None) -> Doubles:
        """Turn pooled probabilities and any sums of terms, on the last axis, into the classes'."""
        probabilities = np.zeros((*pooled.shape[:-1], len(self.classes)))
        np.clip(pooled, 0, 1, out=probabilities[..., -len(self.members) :])
        if sums is not None:
            sums = np.ascontiguousarray(sums, np.float32).reshape(-1, len(self.members))
        self.scorer.link_rows(probabilities.reshape(-1, len(self.classes)), sums)
        return probabilities

    def locate(self, code: int, X: Singles, groups: Codes) -> NDArray[np.int64]:
        """Return each scaled row's piece in a class's card, or -1 for an unseen group."""
        (member,), pieces = self.members[self.scored(code)], self.cards[self.scored(code)].pieces
        if isinstance(member.gate, GivenGate):
            return np.full(len(X), -1) if groups is None else np.append(pieces, -1)[groups]
        return pieces[member.gate.route(member.warp.transform(X))]


def _is_id(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_id, value))
    return isinstance(value, str | int | float | datetime.date)
