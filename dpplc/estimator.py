"""The scikit-learn estimator."""

import warnings
from typing import Any, Self

import numpy as np

from dpplc.errors import Error, import_extra
from dpplc.features.matching import are_positions
from dpplc.fitting.fit import fit
from dpplc.options import Auto, FitOptions, PathLike, RandomState

import_extra("sklearn", "sklearn", "DPPLClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.exceptions import DataConversionWarning  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402


class DPPLClassifier(ClassifierMixin, BaseEstimator):
    """A piecewise linear classifier with scikit-learn's interface.

    The parameters are those of :func:`dpplc.fit`. For given groups inside a pipeline, a search or
    a cross-validation, use ``group_column``: it reaches both ``fit`` and ``predict``. Sample
    weights are not supported.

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
    """

    def __init__(
        self,
        *,
        group_column: str | int | None = None,
        parser: str = FitOptions.parser,
        n_parses: int = FitOptions.n_parses,
        max_groups: int | Auto = FitOptions.max_groups,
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
        self.parser = parser
        self.n_parses = n_parses
        self.max_groups = max_groups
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

    def fit(self, X: Any, y: Any, group_ids: Any = None) -> Self:
        """Fit the model. After Ctrl-C, ``model_`` holds what was drawn until then.

        Parameters
        ----------
        X : table of n rows
            Anything that :func:`dpplc.fit` takes.
        y : array-like of shape (n,)
            The labels.
        group_ids : array-like of shape (n,), optional
            Each row's group, if the groups are given and are not a column of X.
        """
        if y is None:
            raise Error("DPPLClassifier requires y to be passed, but the target y is None.")
        if getattr(y, "shape", ())[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        options = {name: getattr(self, name) for name in DPPLClassifier().get_params()}
        self.model_ = fit(X, y, group_ids=group_ids, **options)
        self.classes_ = self.model_.classes
        self._record_columns()
        if self.model_.interrupted:
            # A search must stop too, and not go on to its next candidate.
            raise KeyboardInterrupt
        return self

    def predict(self, X: Any, group_ids: Any = None) -> Any:
        """Return each row's most probable label, of shape (n,)."""
        self._check_columns(X)
        return self.model_.predict(X, group_ids, n_jobs=self.n_jobs)

    def predict_proba(self, X: Any, group_ids: Any = None) -> Any:
        """Return the probabilities of ``classes_``, of shape (n, n_classes)."""
        self._check_columns(X)
        return self.model_.predict_proba(X, group_ids, n_jobs=self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _record_columns(self) -> None:
        encoding = self.model_._state.encoding
        names = [source.name for source in encoding.sources if source.name != encoding.target]
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if encoding.named and not are_positions(names):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _check_columns(self, X: Any) -> None:
        """Refuse an array of another width, in the words that scikit-learn's tools expect."""
        check_is_fitted(self, "model_")
        is_matrix = isinstance(X, np.ndarray) and X.ndim == 2
        if is_matrix and self.group_column is None and X.shape[1] != self.n_features_in_:
            raise Error(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
