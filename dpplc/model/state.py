"""Everything that a model holds, and so everything that a model file stores."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from dpplc.array_types import Doubles
from dpplc.features.encoding import Encoding
from dpplc.features.weights import Weighing
from dpplc.invariants import check_array, require
from dpplc.learning.crossed import Crossing
from dpplc.learning.distil import compact_given
from dpplc.learning.odds import OddsShift, shifted_posterior
from dpplc.learning.unknowns import with_neutral_fills
from dpplc.model.holdout import Holdout
from dpplc.predictor.card import Card
from dpplc.predictor.gates import GivenGate
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.predictor import Members, Predictor
from dpplc.sampling.posterior import Posterior
from dpplc.threads import cached_property

Posteriors: TypeAlias = tuple[tuple[Posterior, ...], ...]  # one for each member


@dataclass(frozen=True, eq=False)
class Assessment:
    """What a model does on a sample of the training rows, which a model file does not keep."""

    importances: Doubles  # by column that prediction needs
    ranges: Doubles  # (2, features): the ends of the bulk of each scaled feature
    spreads: Doubles  # and its standard deviation
    log_loss: float
    full_log_loss: float | None = None  # beside a compact model's, that of the full one
    misfits: Doubles | None = None  # by class: the variance of what it leaves out

    def __post_init__(self) -> None:
        check_array("importances", self.importances, np.float64, (None,))
        (n_features,) = check_array("feature spreads", self.spreads, np.float64, (None,))
        check_array("feature ranges", self.ranges, np.float64, (2, n_features))
        if self.misfits is not None:
            check_array("misfits", self.misfits, np.float64, (None,))
            require(np.all(self.misfits >= 0), "misfits must not be negative")


@dataclass(frozen=True, eq=False)
class Compact:
    """The fields in which the compact model of parsed rows differs from the full one."""

    members: Members
    posteriors: Posteriors
    cards: tuple[Card, ...]


@dataclass(frozen=True, eq=False)
class Study:
    """What the effects of given groups are read with, besides their draws."""

    columns: LinearColumns  # of each class's first member
    # By class, what the shared curves' error adds to all its weights: a mean in the first row, and
    # then a root of its covariance.
    term_errors: Doubles | None = None

    def __post_init__(self) -> None:
        if self.term_errors is not None:
            d = len(self.columns.places) + 1
            check_array("errors of the terms", self.term_errors, np.float64, (None, 1 + d, d))


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelState(Predictor):
    """A predictor with its posteriors, and with what its fit found out about it.

    ``compact`` cannot be fitted later, because a model file keeps no rows. With given groups it
    follows from the posterior, and is not stored. ``odds_shift`` is what the weighing did to the
    hyperplanes, which `adapt` must undo.
    """

    posteriors: Posteriors
    compact: Compact | None = None
    assessment: Assessment | None = None
    compact_assessment: Assessment | None = None
    interrupted: bool = False
    holdout: Holdout | None = None
    weighing: Weighing | None = None
    odds_shift: OddsShift | None = None
    study: Study | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        n_classes = len(self.classes)
        require(
            not self.weighing or len(self.weighing.factors) == n_classes, "classes need weights"
        )
        fits = not self.odds_shift or len(self.odds_shift.gains) == len(self.members)
        require(fits, "each scored class must have a shift")
        for found in filter(None, (self.assessment, self.compact_assessment)):
            shape = len(found.importances), found.ranges.shape[1]
            require(shape == (len(self.encoding.used), self.n_features), "each column is assessed")
            require(
                found.misfits is None or len(found.misfits) == n_classes, "classes need misfits"
            )
        crossed = self.crossing.sizes
        sizes = () if self.terms is None else tuple(np.diff(self.terms.starts))
        require(sizes[len(sizes) - len(crossed) :] == crossed, "crossed groupings must have tables")
        for k, (members, posteriors) in enumerate(zip(self.members, self.posteriors, strict=True)):
            for member, posterior in zip(members, posteriors, strict=True):
                gate, n_drawn = member.gate, len(posterior.group_sizes)
                fits = (
                    gate.n_known == n_drawn
                    if isinstance(gate, GivenGate)
                    else gate.n_groups <= n_drawn
                )
                fits &= posterior.piece_weights.shape[1] <= member.warp.n_columns + 1
                fits &= not self.cards or len(self.cards[k].pieces) == n_drawn
                drawn = posterior.crossed_effects, posterior.crossed_scale
                widths = [0 if draws is None else draws.shape[2] for draws in drawn]
                fits &= widths == [sum(crossed), len(crossed)]
                require(fits and posterior.group_sizes.any(), "a posterior must match its member")
            if self.group_ids:
                columns, sources = self.linear_columns, self.encoding.one_hot_sources[0]
                fits = bool(np.all(columns.places < len(sources))) and all(
                    np.array_equal(sources[columns.places], own.warp.sources)
                    for own in (members[0], columns)
                )
                require(fits, "given groups must have one-hot features")
        errors = None if self.study is None else self.study.term_errors
        require(errors is None or len(errors) == self.n_scored, "each class's terms have an error")
        if self.compact is not None:
            require(self.as_compact().cards, "a compact model must have cards")

    @property
    def has_compact(self) -> bool:
        return bool(self.cards or self.compact or self.group_ids)

    @property
    def linear_columns(self) -> LinearColumns:
        """The columns of each class's first member, with given groups."""
        return self.one_hot if self.study is None else self.study.columns

    @cached_property
    def crossing(self) -> Crossing:
        """Any crossed groupings, whose tables are the last of the terms."""
        return Crossing.of(self.encoding) if self.group_ids else Crossing((), (), ())

    @cached_property
    def as_reported(self) -> "ModelState":
        """The state whose linear draws also hold the error of the terms."""
        return self._with_term_errors(1)

    def _with_term_errors(self, bias_share: float) -> "ModelState":
        if self.study is None or self.study.term_errors is None:
            return self
        pairs = zip(self.posteriors, self.study.term_errors, strict=True)
        posteriors = tuple(
            (_with_noise(own[0], bias_share * errors[0], errors[1:]), *own[1:])
            for own, errors in pairs
        )
        return replace(self, posteriors=posteriors, study=replace(self.study, term_errors=None))

    @cached_property
    def _compact_encoding(self) -> Encoding:
        """With no terms, a new gap is at its column's center."""
        return with_neutral_fills(self.encoding, self.scaling, np.zeros(self.n_features))

    def as_compact(self) -> "ModelState":
        """Return the state of the compact model, which given groups derive from their draws."""
        if (parts := self.compact) is None:
            posteriors = tuple(own[:1] for own in self.posteriors)
            drawn = self._with_term_errors(0).posteriors  # its planes must suit these very terms
            how = self.encoding, self.linear_columns, self.study is not None
            found = [
                compact_given(members[0], own[0], *how)
                for members, own in zip(self.members, drawn, strict=True)
            ]
            parts = Compact(tuple((m,) for m, _ in found), posteriors, tuple(c for _, c in found))
        dropped: dict[str, Any] = dict.fromkeys(
            ["calibration", "compact", "compact_assessment", "holdout"]
        )
        if not self.group_ids:
            dropped |= {"terms": None, "encoding": self._compact_encoding}
        return replace(self, **vars(parts), **dropped, assessment=self.compact_assessment)

    def shifted(self, shift: OddsShift) -> "ModelState":
        """Return the state whose margins, with any terms in them, are shifted."""
        moves = list(zip(shift.gains.tolist(), shift.intercepts.tolist(), strict=True))
        members = zip(self.members, moves, strict=True)
        posteriors, study = zip(self.posteriors, moves, strict=True), self.study
        if study is not None and study.term_errors is not None:
            study = replace(study, term_errors=study.term_errors * shift.gains[:, None, None])
        return replace(
            self,
            members=tuple(tuple(m.shifted(*move) for m in own) for own, move in members),
            posteriors=tuple(tuple(shifted_posterior(p, *m) for p in own) for own, m in posteriors),
            cards=tuple(card.shifted(*move) for card, move in zip(self.cards, moves, strict=False)),
            terms=self.terms and self.terms.times(shift.gains),
            study=study,
        )


def _with_noise(posterior: Posterior, mean: Doubles, root: Doubles) -> Posterior:
    """Move all the weights of each draw by one normal vector."""
    normals = np.random.default_rng(1).standard_normal(posterior.base_mean.shape)
    noise = (mean + normals @ root).astype(np.float32)
    by_piece = noise.reshape(-1, len(root)).repeat(posterior.n_pieces.ravel(), axis=0)
    weights, means = posterior.piece_weights + by_piece, posterior.base_mean + noise
    return replace(posterior, piece_weights=weights, base_mean=means)
