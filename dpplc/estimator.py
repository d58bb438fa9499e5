"""The scikit-learn estimator."""

import inspect
import numbers
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from dpplc.errors import Error, import_extra
from dpplc.features.matching import are_positions
from dpplc.features.weights import check_weights
from dpplc.fitting.fit import fit
from dpplc.model.rows import NEW_GROUP_ADVICE
from dpplc.options import Auto, ColumnKey, ColumnKeys, FitOptions, PathLike, RandomState
from dpplc.predictor.link import probit_score
from dpplc.readers.inputs import as_table
from dpplc.readers.pairing import check_order

import_extra("sklearn", "sklearn", "DPPLClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.exceptions import DataConversionWarning  # noqa: E402
from sklearn.metrics import accuracy_score  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

_IDS_ADVICE = (
    "A search passes them only to fit: keep the ids in X, and name their column as group_column."
)


class DPPLClassifier(ClassifierMixin, BaseEstimator):
    """A piecewise linear classifier with scikit-learn's interface.

    The parameters are those of :func:`dpplc.fit`. For given groups inside a pipeline, a search or
    a cross-validation, use ``group_column``: it reaches both ``fit`` and ``predict``.

    Likewise, name a column as ``hold_out_by``, or pass the ids to ``fit``.

    Attributes
    ----------
    model_ : Model
        The fitted model, with its pieces, intervals, diagnostics and exports.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of columns of X in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the model's importances.
    """

    # For pickles from before these existed.
    class_weight: Mapping[Any, float] | str | None = None
    monotone: Mapping[ColumnKey, int] | None = None
    shared: bool | ColumnKeys = FitOptions.shared
    random_intercept: bool = FitOptions.random_intercept
    random_slopes: bool | ColumnKeys = FitOptions.random_slopes
    crossed: ColumnKeys = FitOptions.crossed
    linear: bool = FitOptions.linear
    hold_out_by: Any = None
    hold_out_latest: ColumnKey | None = None
    positive_class: Any = None
    weight_kind: str = FitOptions.weight_kind
    min_level_count: int = FitOptions.min_level_count

    def __init__(
        self,
        *,
        group_column: str | int | None = None,
        hold_out_by: Any = None,
        hold_out_latest: ColumnKey | None = None,
        parser: str = FitOptions.parser,
        n_parses: int | Auto = FitOptions.n_parses,
        max_groups: int | Auto = FitOptions.max_groups,
        monotone: Mapping[ColumnKey, int] | None = None,
        positive_class: Any = None,
        weight_kind: str = FitOptions.weight_kind,
        class_weight: Mapping[Any, float] | str | None = None,
        min_level_count: int = FitOptions.min_level_count,
        shared: bool | ColumnKeys = FitOptions.shared,
        random_intercept: bool = FitOptions.random_intercept,
        random_slopes: bool | ColumnKeys = FitOptions.random_slopes,
        crossed: ColumnKeys = FitOptions.crossed,
        linear: bool = FitOptions.linear,
        sampler: str = FitOptions.sampler,
        sigma: float | Auto = FitOptions.sigma,
        concentration: float | Auto = FitOptions.concentration,
        n_draws: int | Auto = FitOptions.n_draws,
        n_warmup: int | Auto = FitOptions.n_warmup,
        n_chains: int | Auto = FitOptions.n_chains,
        n_jobs: int | None = FitOptions.n_jobs,
        random_state: RandomState = FitOptions.random_state,
        progress: bool = FitOptions.progress,
        checkpoint: PathLike | None = FitOptions.checkpoint,
        memory_limit: int | str | None = FitOptions.memory_limit,
        scratch_dir: PathLike | None = FitOptions.scratch_dir,
    ) -> None:
        self.group_column = group_column
        self.hold_out_by = hold_out_by
        self.hold_out_latest = hold_out_latest
        self.parser = parser
        self.n_parses = n_parses
        self.max_groups = max_groups
        self.monotone = monotone
        self.positive_class = positive_class
        self.weight_kind = weight_kind
        self.class_weight = class_weight
        self.min_level_count = min_level_count
        self.shared = shared
        self.random_intercept = random_intercept
        self.random_slopes = random_slopes
        self.crossed = crossed
        self.linear = linear
        self.sampler = sampler
        self.sigma = sigma
        self.concentration = concentration
        self.n_draws = n_draws
        self.n_warmup = n_warmup
        self.n_chains = n_chains
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress
        self.checkpoint = checkpoint
        self.memory_limit = memory_limit
        self.scratch_dir = scratch_dir

    def fit(
        self,
        X: Any,
        y: Any,
        group_ids: Any = None,
        sample_weight: Any = None,
        hold_out_by: Any = None,
    ) -> Self:
        """Fit the model. After Ctrl-C, ``model_`` holds what was drawn until then.

        Parameters
        ----------
        X : table of n rows
            Anything that :func:`dpplc.fit` takes.
        y : array-like of shape (n,)
            The labels.
        group_ids : array-like of shape (n,), optional
            Each row's group, if the groups are given and are not a column of X.
        sample_weight : array-like of shape (n,) or str, optional
            Counts or relative weights, or the name of the column of X that holds them.
        hold_out_by : array-like of shape (n,), optional
            In place of the parameter of that name, so that a search cuts the ids with the rows.
        """
        if y is None:
            raise Error("DPPLClassifier requires y to be passed, but the target y is None.")
        if getattr(y, "shape", ())[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        if group_ids is not None and _will_be_scored_without_ids():
            raise Error(f"This search would score the model without its group_ids. {_IDS_ADVICE}")
        options = {name: getattr(self, name) for name in DPPLClassifier().get_params()}
        if isinstance(sample_weight, numbers.Number):  # which dpplc.fit would take for a position
            raise Error("sample_weight must have one weight a row, or be the name of a column.")
        if hold_out_by is not None:
            options["hold_out_by"] = hold_out_by
        self.model_ = fit(X, y, group_ids=group_ids, sample_weight=sample_weight, **options)
        self.classes_ = self.model_.classes
        self._record_columns()
        if self.model_.interrupted:
            # A search must stop too, and not go on to its next candidate.
            raise KeyboardInterrupt
        return self

    def predict(self, X: Any, group_ids: Any = None, *, threshold: float | None = None) -> Any:
        """Return each row's most probable label, or go by a threshold as `Model.predict` does."""
        self._check_rows(X, group_ids)
        return self.model_.predict(X, group_ids, threshold=threshold, n_jobs=self.n_jobs)

    def predict_proba(self, X: Any, group_ids: Any = None) -> Any:
        """Return the probabilities of ``classes_``, of shape (n, n_classes)."""
        self._check_rows(X, group_ids)
        return self.model_.predict_proba(X, group_ids, n_jobs=self.n_jobs)

    def predict_log_proba(self, X: Any, group_ids: Any = None) -> Any:
        """Return the logarithms of :meth:`predict_proba`."""
        return np.log(self.predict_proba(X, group_ids))

    def decision_function(self, X: Any, group_ids: Any = None) -> Any:
        """Return Φ⁻¹ of the second of two classes' probability, or of each of more."""
        scores = probit_score(self.predict_proba(X, group_ids))
        return scores[:, 1] if len(self.classes_) == 2 else scores

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self, "model_")
        try:
            found = self.model_.importances()
        except Error as fault:  # scikit-learn asks by hasattr
            raise AttributeError(str(fault)) from None
        importances = np.array([found.get(name, 0.0) for name in self._columns()])
        return importances / (importances.sum() or 1)

    def score(self, X: Any, y: Any, sample_weight: Any = None, group_ids: Any = None) -> float:
        """Return the share of rows whose label is predicted, each counted by its weight."""
        check_order(X=X, y=y, sample_weight=sample_weight)
        if isinstance(sample_weight, str):
            table = as_table(X)
            sample_weight = check_weights(table.column(sample_weight), len(table), table.origin)
        return float(accuracy_score(y, self.predict(X, group_ids), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _columns(self) -> list[str]:
        encoding = self.model_._state.encoding
        return [source.name for source in encoding.sources if source.name != encoding.target]

    def _record_columns(self) -> None:
        encoding, names = self.model_._state.encoding, self._columns()
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if encoding.named and not are_positions(names):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _check_rows(self, X: Any, group_ids: Any) -> None:
        """Refuse an array of another width, in the words that scikit-learn's tools expect."""
        check_is_fitted(self, "model_")
        if self.model_.group_ids and group_ids is None and self.group_column is None:
            raise Error(
                "The estimator was fitted with group_ids, and is asked without them. "
                f"{_IDS_ADVICE} {NEW_GROUP_ADVICE}"
            )
        is_matrix = isinstance(X, np.ndarray) and X.ndim == 2
        may_differ = set(self.model_._state.encoding.roles.values()) - {"target"}
        if is_matrix and not may_differ and X.shape[1] != self.n_features_in_:
            raise Error(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )


def _will_be_scored_without_ids() -> bool:
    """Whether the caller is a search that gave group ids to ``fit``, and has none for its scorer.

    A search turns an error in scoring into NaN, but reports one in fitting. scikit-learn has no
    hook for this, so the search's own frame is read. Whatever is not recognised is let through.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_fit_and_score":
        frame = frame.f_back
    found = {} if frame is None else frame.f_locals
    to_fit, to_score = (
        any(name.endswith("group_ids") for name in found.get(step) or ())
        for step in ("fit_params", "score_params")
    )
    scorers = getattr(found.get("scorer"), "_scorers", {"": found.get("scorer")}).values()
    # A scorer of the user's own may find the ids for itself.
    is_blind = all(type(scorer).__module__.startswith("sklearn.") for scorer in scorers)
    return to_fit and is_blind and not to_score
