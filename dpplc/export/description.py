"""A model's prediction as tables of numbers, with nothing that only reading or adapting needs.

Each format renders the same six stages, with the arithmetic of `formulas`:

1. cells become features, which are `scaled`;
2. shared terms, if there are any, extend the features by each class's sum and by the taps;
3. a warp sums `ramp`s of the extended row into columns;
4. a gate shares the row among groups;
5. each group reached gives a `vote`, from its variance and its margin, to which a voter
   ``on_terms`` adds the class's sum;
6. each class's average vote gives its `score`, and the probabilities are the scores' softmax. An
   ``anchor`` scores its `own_odds` instead, plus the log of the sum of the others' exponentials.
"""

from collections import Counter
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error
from dpplc.export import formulas
from dpplc.export.expressions import Formula
from dpplc.export.lookup import Lookup, lookup_of
from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import Feature
from dpplc.features.notation import markers
from dpplc.features.table import as_text, quoted
from dpplc.model.compact import member_partition
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.state import ModelState
from dpplc.partition.gates import Gate, GivenGate, NearestGate, TreeGate
from dpplc.partition.terms import Terms
from dpplc.partition.warp import Warp


@dataclass(frozen=True)
class ScaledFeature:
    """A `Feature` with its scaling. ``place`` is its column's position among numbers or texts."""

    reads_text: bool
    place: int
    kind: str
    level: str
    fill: float
    other: float
    is_float32: bool
    knots: tuple[float, ...]
    heights: tuple[float, ...]
    center: float
    scale: float

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "rank")


@dataclass(frozen=True, eq=False)
class GivenMixture:
    """A `GivenGate` whose shares sum to 1 in float64, as the odds of a sure class need."""

    n_known: int
    unseen: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Voter:
    """A `Member`: ``weight`` is its part in the average for score number ``score``.

    If the member is exact planes under hard cuts, ``pieces`` has each group's place among the
    model's ``pieces()``. Otherwise it is empty.
    """

    score: int
    weight: float
    warp: int | None
    gate: TreeGate | NearestGate | GivenMixture
    means: NDArray[np.float32]  # (groups, m + 1)
    factors: NDArray[np.float32]  # (groups, rank, m + 1)
    on_terms: bool
    pieces: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Description:
    """All that a format needs. Two classes have one score, the second's; more have one each."""

    numbers: tuple[Source, ...]
    texts: tuple[Source, ...]
    spellings: tuple[dict[str, str | None], ...]  # for each text: the level, or gap, of others
    lookups: tuple[Lookup, ...]  # for each text
    missing_words: tuple[str, ...]
    group_column: str | None
    groups: tuple[str, ...]
    group_lookup: Lookup
    features: tuple[ScaledFeature, ...]
    terms: Terms | None
    term_weight: float  # of the terms' sum, in a class's score
    warps: tuple[Warp, ...]
    voters: tuple[Voter, ...]
    score: Formula
    offsets: tuple[float, ...]
    anchor: int | None
    classes: np.ndarray

    @property
    def n_scores(self) -> int:
        return len(self.offsets)

    @property
    def all_formulas(self) -> tuple[Formula, ...]:
        shared = (formulas.pair_key, formulas.interpolated, formulas.weighted_sum)
        pieces = (formulas.ramp, formulas.right_share, formulas.vote)
        return formulas.rounded, formulas.scaled, *shared, *pieces, self.score, formulas.own_odds

    @property
    def term_arrays(self) -> dict[str, np.ndarray]:
        """The arrays of the terms that a prediction reads."""
        names = ("sources", "starts", "keys", "values", "intercepts", "taps")
        return {name: getattr(self.terms, name) for name in names} if self.terms else {}

    @property
    def n_extended(self) -> int:
        """The length of an extended row."""
        n_added = 0 if self.terms is None else self.n_scores + len(self.terms.taps)
        return len(self.features) + n_added

    @property
    def levels(self) -> dict[int, tuple[str, ...]]:
        """The levels of each feature that is a code, by its position among the features."""
        coded = ((k, f) for k, f in enumerate(self.features) if f.kind == "code")
        return {k: self.texts[feature.place].levels for k, feature in coded}

    @property
    def markers(self) -> tuple[float, ...]:
        """The numbers that mean a gap."""
        return markers(frozenset(self.missing_words))

    @property
    def n_columns(self) -> int:
        """The most columns that any voter sees."""
        return max(voter.means.shape[1] for voter in self.voters) - 1

    @property
    def labels(self) -> list[str]:
        return [as_text(label) for label in self.classes]

    @property
    def has_numeric_labels(self) -> bool:
        return self.classes.dtype.kind in "biuf"

    @property
    def number_names(self) -> list[str]:
        return [source.name for source in self.numbers]

    @property
    def text_names(self) -> list[str]:
        return [source.name for source in self.texts]

    def check_size(self, limit: int, format_name: str) -> None:
        """Refuse a model of more than ``limit`` numbers."""
        parts = (*self.warps, *self.voters, *(voter.gate for voter in self.voters))
        tables = (self.term_arrays, *map(arrays_of, parts))
        size = sum(array.size for table in tables for array in table.values())
        size += sum(map(len, self.levels.values()))
        if size > limit:
            raise too_large(format_name, f"{size:,} numbers", limit)


def describe(state: ModelState) -> Description:
    """Describe what ``predict_proba`` does with this state."""
    inputs = input_columns(state.encoding)
    numbers = tuple(source for source in inputs if source.kind != "category")
    texts = tuple(source for source in inputs if source.kind == "category")
    spellings, groups = tuple(map(state.encoding.spellings, texts)), _group_texts(state.group_ids)
    words = state.encoding.missing_words or ()
    folds = bool(words) and "keep_case" not in dict(state.encoding.stated)
    warps, voters = _warps_and_voters(state.ensemble)
    calibration = state.ensemble.calibration
    offsets = np.zeros(len(state.ensemble.members)) if calibration is None else calibration.offsets
    return Description(
        numbers=numbers,
        texts=texts,
        spellings=spellings,
        lookups=tuple(
            lookup_of(source.levels, others, words and ("", *words), folds=folds)
            for source, others in zip(texts, spellings, strict=True)
        ),
        missing_words=words,
        group_column=state.encoding.group_column,
        groups=groups,
        group_lookup=lookup_of(groups),
        features=_features(state, numbers, texts),
        terms=state.ensemble.terms,
        term_weight=0.0 if calibration is None else calibration.term_weight,
        warps=warps,
        voters=voters,
        score=formulas.link(state.ensemble),
        offsets=tuple(offsets.tolist()),
        anchor=state.ensemble.anchor,
        classes=state.classes,
    )


def arrays_of(record: Any) -> dict[str, np.ndarray]:
    """Return the fields of a dataclass that are arrays."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def too_large(format_name: str, found: str, limit: int) -> Error:
    return Error(
        f"The model is too large for {format_name}: it has {found}, and the limit is {limit:,}. "
        "Export model.compact() (on the command line, --compact), or choose another format."
    )


def without_nul(text: str, format_name: str) -> str:
    """Return text that a format whose strings end at NUL can hold."""
    if "\0" in text:
        raise Error(f"{format_name} cannot hold the NUL character in {quoted(text)}. Rename it.")
    return text


def input_columns(encoding: Encoding) -> tuple[Source, ...]:
    """Columns without names are known by position, so the unused ones keep their places."""
    if encoding.named:
        return encoding.used
    return tuple(source for source in encoding.sources if source.name not in encoding.roles)


def _features(
    state: ModelState, numbers: tuple[Source, ...], texts: tuple[Source, ...]
) -> tuple[ScaledFeature, ...]:
    places = {source.name: (False, place) for place, source in enumerate(numbers)}
    places |= {source.name: (True, place) for place, source in enumerate(texts)}
    centers, scales = state.scaling.center.tolist(), state.scaling.scale.tolist()
    return tuple(
        ScaledFeature(*places[f.column], **_unnamed(f), center=center, scale=scale)
        for f, center, scale in zip(state.encoding.features, centers, scales, strict=True)
    )


def _unnamed(feature: Feature) -> dict[str, Any]:
    return {name: value for name, value in vars(feature).items() if name != "column"}


def _warps_and_voters(ensemble: Ensemble) -> tuple[tuple[Warp, ...], tuple[Voter, ...]]:
    """Members with equal warps share one, so that it is worked out once."""
    warps: dict[tuple[bytes, ...], tuple[int, Warp]] = {}
    voters = []
    for score, members in enumerate(ensemble.members):
        for member in members:
            warp = None
            if member.warp is not None:
                content = tuple(array.tobytes() for array in arrays_of(member.warp).values())
                warp, _ = warps.setdefault(content, (len(warps), member.warp))
            parts = _gate(member.gate), member.moments.means, member.moments.factors
            on_terms = member.on_terms and ensemble.terms is not None
            voters.append(Voter(score, 1 / len(members), warp, *parts, on_terms, _pieces(member)))
    return tuple(warp for _, warp in warps.values()), tuple(voters)


def _pieces(member: Member) -> tuple[int, ...]:
    is_hard = isinstance(member.gate, TreeGate) and not member.gate.widths.any()
    is_whole = len(member.moments.means) == len(member.posterior.group_sizes)
    if not (is_hard and is_whole) or member.moments.factors.any():
        return ()
    return tuple(member_partition(member)[0].tolist())


def _gate(gate: Gate) -> TreeGate | NearestGate | GivenMixture:
    if not isinstance(gate, GivenGate):
        return gate
    shares = gate.unseen.astype(np.float64)
    return GivenMixture(gate.n_known, shares / shares.sum())


def _group_texts(ids: tuple[Any, ...] | None) -> tuple[str, ...]:
    texts = tuple(map(as_text, ids or ()))
    for text, count in Counter(texts).most_common(1):
        if count > 1:
            raise Error(
                f"An export knows groups by their text, but {count} ids are spelled "
                f"{quoted(text)}. Fit with ids of one type."
            )
    return texts
