"""Everything that a model holds, and so everything that a model file stores."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error
from dpplc.features.encoding import Encoding
from dpplc.features.group_ids import look_up, plain
from dpplc.features.labels import decided_codes
from dpplc.features.scaling import Scaling
from dpplc.features.table import Table, listed, quoted
from dpplc.features.weights import Weighing
from dpplc.invariants import check_array, require
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.holdout import Holdout
from dpplc.partition.gates import GivenGate, TreeGate
from dpplc.partition.odds import OddsShift


@dataclass(frozen=True, eq=False)
class Assessment:
    """What an ensemble does on a sample of the training rows, which a model file does not keep."""

    importances: NDArray[np.float64]  # by column that prediction needs
    ranges: NDArray[np.float64]  # (2, features): the ends of the bulk of each scaled feature
    spreads: NDArray[np.float64]  # and its standard deviation
    log_loss: float
    full_log_loss: float | None = None  # beside a compact model's, that of the full one
    misfits: NDArray[np.float64] | None = None  # by class: the variance of what it leaves out

    def __post_init__(self) -> None:
        check_array("importances", self.importances, np.float64, (None,))
        (n_features,) = check_array("feature spreads", self.spreads, np.float64, (None,))
        check_array("feature ranges", self.ranges, np.float64, (2, n_features))
        if self.misfits is not None:
            check_array("misfits", self.misfits, np.float64, (None,))
            require(np.all(self.misfits >= 0), "misfits must not be negative")


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelState:
    """The fitted parts of a model. Only ``ensemble`` predicts.

    ``group_ids`` are the given groups in sorted order, or None if the rows were parsed.
    ``compact`` is the compact model of parsed rows, which cannot be fitted later because a model
    file keeps no rows. With given groups it follows from the posterior, and is not stored. A
    scorecard is a compact model that has shared terms.

    ``positive`` is the code of the class that thresholds and readings speak of, or -1 for the last.
    ``odds_shift`` is what the weighing did to the hyperplanes, which `adapt` must undo.
    """

    classes: np.ndarray
    encoding: Encoding
    scaling: Scaling
    group_ids: tuple[Any, ...] | None
    ensemble: Ensemble
    compact: Ensemble | None = None
    assessment: Assessment | None = None
    compact_assessment: Assessment | None = None
    is_compact: bool = False
    interrupted: bool = False
    positive: int = -1
    holdout: Holdout | None = None
    weighing: Weighing | None = None
    odds_shift: OddsShift | None = None

    def __post_init__(self) -> None:
        is_list = self.classes.ndim == 1 and self.classes.dtype.kind in "biufUMm"
        require(is_list and _distinct(self.classes.tolist()), "the classes must be distinct labels")
        n_classes, ids = len(self.classes), self.group_ids or ()
        require(-1 <= self.positive < n_classes, "the positive class must be one of the classes")
        object.__setattr__(self, "positive", self.positive % n_classes)
        require(
            not self.weighing or len(self.weighing.factors) == n_classes, "classes have weights"
        )
        fits = not self.odds_shift or len(self.odds_shift.gains) == len(self.decided_codes)
        require(fits, "each class that has members must have a shift")
        require(all(map(_is_id, ids)) and _distinct(ids), "group ids must be distinct plain values")
        require(len(self.scaling.scale) == self.n_features, "each feature must have one scale")
        for found in filter(None, (self.assessment, self.compact_assessment)):
            shape = len(found.importances), found.ranges.shape[1]
            require(shape == (len(self.encoding.used), self.n_features), "each column is assessed")
            require(
                found.misfits is None or len(found.misfits) == n_classes, "classes have misfits"
            )
        self._check_ensemble()
        if self.compact is not None:
            self.as_compact(self.compact)

    @property
    def n_features(self) -> int:
        return len(self.encoding.features)

    @property
    def decided_codes(self) -> range:
        return decided_codes(len(self.classes))

    @property
    def is_scorecard(self) -> bool:
        return self.is_compact and self.ensemble.terms is not None

    def as_compact(self, ensemble: Ensemble) -> "ModelState":
        """Return the state of the compact model that has this ensemble."""
        return replace(
            self,
            ensemble=ensemble,
            compact=None,
            assessment=self.compact_assessment,
            compact_assessment=None,
            is_compact=True,
            holdout=None,
        )

    def scaled(self, table: Table) -> NDArray[np.float32]:
        """Return a table's features as the ensemble sees them."""
        return self.scaling.transform(self.encoding.transform(table))

    def scaled_numbers(self, place: int, numbers: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return what a numeric feature is, once scaled, for these numbers in the user's units."""
        own = Scaling(self.scaling.center[[place]], self.scaling.scale[[place]])
        return own.transform(self.encoding.features[place].of_numbers(numbers)[:, None])[:, 0]

    def class_code(self, label: Any) -> int:
        """Return a label's position among the classes. None is the positive class."""
        if label is None:
            return self.positive
        code = int(look_up(tuple(map(plain, self.classes)), [label])[0])
        if code < 0:
            raise Error(f"label must be one of {listed(self.classes)}; found {quoted(label)}.")
        return code

    def members_of(self, code: int) -> tuple[Member, ...]:
        """Return the members that decide a class. Two classes share theirs."""
        return self.ensemble.members[code if len(self.classes) > 2 else 0]

    def _check_ensemble(self) -> None:
        ensemble, is_compact = self.ensemble, self.is_compact
        is_grouped = self.group_ids is not None
        has_shared = ensemble.terms is not None or self.encoding.is_code.any()
        require(not (is_grouped and has_shared), "given groups must have one-hot features")
        require(ensemble.n_classes == len(self.classes), "each class must have members")
        require(ensemble.n_features == self.n_features, "the weights must match the features")
        for members in ensemble.members:
            require(not is_grouped or members[0].warp is None, "pieces must not be warped")
            require(not is_compact or len(members) == 1, "a compact class must have one member")
            for member in members:
                self._check_groups(member, is_compact)

    def _check_groups(self, member: Member, is_compact: bool) -> None:
        gate, n_drawn = member.gate, member.posterior.assignments.shape[2]
        require(member.posterior.group_sizes.any(), "a posterior must have rows")
        fits = member.posterior.piece_weights.shape[1] == self.n_features + 1
        require(fits or member.warp is not None, "pieces must have a weight for each feature")
        if self.group_ids is not None:
            fits = isinstance(gate, GivenGate) and gate.n_known == n_drawn == len(self.group_ids)
            require(fits, "each given group must have an id and draws")
        else:
            require(not isinstance(gate, GivenGate), "given groups must have ids")
            require(gate.n_groups <= n_drawn, "each group of a gate must have draws")
            if is_compact:
                is_tree = isinstance(gate, TreeGate) and gate.directions.any(axis=1).all()
                require(is_tree, "a compact gate must be a tree of cuts on features")
                require(len(member.moments.means) == n_drawn, "each group must have a piece")
                if member.warp is None:
                    require(not self.encoding.is_code.any(), "a piece must not multiply a code")
                else:
                    is_plain = np.all(member.warp.sources < self.n_features)
                    require(is_plain and member.warp.slopes.shape[1], "pieces must read features")


def _distinct(values: Sequence[Any]) -> bool:
    return len(set(values)) == len(values)


def _is_id(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_id, value))
    return isinstance(value, str | int | float | datetime.date)
