"""The fitted model, as users see it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dpplc.array_types import Doubles, Indices
from dpplc.chunks import choose_rows
from dpplc.errors import Error
from dpplc.features.table import Table
from dpplc.model.assessment import SHUFFLED_ROWS, shuffled_importances
from dpplc.model.compact import Piece, class_pieces
from dpplc.model.contrasts import reference_codes
from dpplc.model.curves import EffectCurve, effect_curve
from dpplc.model.effects import (
    AVERAGES,
    GroupEffects,
    PopulationEffects,
    group_effects,
    linear_posterior,
    population_effects,
)
from dpplc.model.explanation import Explainer, Explanation, Importances
from dpplc.model.files import read_state, state_bytes, write_state
from dpplc.model.given_curves import with_line
from dpplc.model.holdout import Holdout
from dpplc.model.inference_data import to_arviz
from dpplc.model.intervals import Intervals, check_level, unknown_variances, widened
from dpplc.model.marginal_effects import MOST_ROWS, MarginalEffects, marginal_effects
from dpplc.model.rows import map_chunks, map_probabilities, read_rows
from dpplc.model.state import ModelState
from dpplc.model.summary import as_html, diagnostics_of, headline, summarise
from dpplc.options import (
    ColumnKey,
    PathLike,
    RandomState,
    check_choice,
    check_n_jobs,
    check_path,
    check_probability,
)
from dpplc.predictor.predictor import Codes
from dpplc.readers.pairing import is_dask
from dpplc.sampling.diagnostics import Diagnostics
from dpplc.sampling.posterior import Posterior
from dpplc.storage.models import unpickle_model
from dpplc.threads import cached_property, count_threads


class Model:
    """A fitted classifier, from :func:`dpplc.fit` or :func:`dpplc.load`. It never changes."""

    def __init__(self, state: ModelState, finish: Callable[[], ModelState] | None = None) -> None:
        self._state = state
        self._finish = finish  # holds the training rows, until it has added what is only read

    def __repr__(self) -> str:
        return f"<dpplc.Model: {headline(self._state)}>"

    def _repr_html_(self) -> str:
        return as_html(self._finished_state(), self.summary())

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the bytes of a model file, so that it lasts as long as one."""
        return unpickle_model, (state_bytes(self._finished_state()),)

    @classmethod
    def _from_bytes(cls, data: bytes) -> "Model":
        return cls(read_state(data))

    @property
    def classes(self) -> np.ndarray:
        """The sorted labels, which are the columns of :meth:`predict_proba`."""
        return self._state.classes.copy()

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The features made of the table's columns, in the order of each piece's ``coef``."""
        return self._state.encoding.feature_names

    @property
    def group_ids(self) -> tuple[Any, ...] | None:
        """The known groups, in sorted order, or None if the model was fitted without groups."""
        return self._state.group_ids

    @property
    def positive_class(self) -> Any:
        """The class that monotone columns, thresholds and readings speak of by default."""
        return self._state.classes.tolist()[self._state.positive]

    @property
    def weight_kind(self) -> str | None:
        """What the fit took the sample weights for: "counts", "relative", or None for none."""
        return None if self._state.weighing is None else self._state.weighing.kind

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C cut the fit short, so that the model holds fewer draws than planned."""
        return self._state.interrupted

    @property
    def posteriors(self) -> list[Posterior]:
        """A posterior for each parse; with more than two classes, class by class.

        Their weights apply to the model's own scaled features, with the intercept last. With
        given groups, a class's first posterior gives its pieces; skewed features may add a second.
        """
        return [posterior for own in self._state.posteriors for posterior in own]

    def predict(
        self,
        X: Any,
        group_ids: Any = None,
        *,
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Return each row's most probable label, of shape (n,).

        With a ``threshold``, a row gets the positive one of two classes if its probability is at
        least that. The other parameters are those of :meth:`predict_proba`.
        """
        if threshold is not None:
            threshold = check_probability("threshold", threshold)
            if len(self._state.classes) > 2:
                raise Error("A threshold decides between two classes, and this model has more.")
        if is_dask(X):
            return self._lazily("predict", X, group_ids, threshold=threshold)
        state, n_jobs = self._state, check_n_jobs("n_jobs", n_jobs)

        def labels(probabilities: Doubles) -> np.ndarray:
            return state.classes[decide(probabilities, threshold, state.positive)]

        return map_probabilities(state, X, group_ids, n_jobs, labels)

    def predict_proba(self, X: Any, group_ids: Any = None, *, n_jobs: int | None = None) -> Any:
        """Return the posterior mean probability of each class.

        Parameters
        ----------
        X : table of n rows
            Anything that :func:`dpplc.fit` takes. Columns are matched by name if they have names.
            One row may also be a dict of values, or a pandas series.
        group_ids : array-like of shape (n,), or one id for all rows, optional
            For a model with given groups; by default, its group column. A row whose id is unknown
            or missing gets the mixture over the pieces that a new group could join.
        n_jobs : int, optional
            The number of threads; by default, every core.

        Returns
        -------
        ndarray of shape (n, n_classes)
            Or a lazy collection, if ``X`` is a Dask one.
        """
        if is_dask(X):
            return self._lazily("predict_proba", X, group_ids)
        return map_probabilities(self._state, X, group_ids, check_n_jobs("n_jobs", n_jobs))

    def predict_interval(
        self, X: Any, level: float = 0.9, group_ids: Any = None, *, n_jobs: int | None = None
    ) -> tuple[Any, Any]:
        """Return central credible intervals for the probability of each class.

        They cover doubt about the weights and about which groups share a piece. A parse has seen
        the labels, and that is covered only as far as the model's parses disagree. They are wider
        for a new level or a new gap, and by what a compact model or a scorecard leaves out.

        Parameters
        ----------
        X, group_ids, n_jobs
            As for :meth:`predict_proba`.
        level : float
            The posterior mass inside an interval, between 0 and 1.

        Returns
        -------
        lower, upper : ndarray of shape (n, n_classes)
            They always enclose :meth:`predict_proba`.
        """
        level = check_level(level)
        if is_dask(X):
            return self._lazily("predict_interval", X, group_ids, level=level)
        n_threads = count_threads(check_n_jobs("n_jobs", n_jobs))
        table, groups = read_rows(self._state, X, group_ids)
        unknown = self._state.encoding.unknown_cells(table)
        state = self._finished_state() if unknown or self._state.cards else self._state
        ends = map_chunks(state, table, groups, Intervals(state, level, n_threads).ends)
        if unknown and state.assessment is not None:
            variances = unknown_variances(state, unknown)
            (rows,) = np.nonzero(variances)
            own = table.take(rows), None if groups is None else groups[rows]
            mean = map_chunks(state, *own, state.predict_proba)
            ends[rows] = widened(ends[rows], mean, variances[rows, None], level)
        return ends[:, 0], ends[:, 1]

    def predict_draws(self, X: Any, group_ids: Any = None) -> np.ndarray:
        """Return draws of the probabilities, of shape (draws, n, n_classes): at most 1,000.

        A draw is one classifier, applied to every row, so any function of its probabilities has
        the right posterior. The rows of all unseen groups count as those of one new group. The
        parameters are those of :meth:`predict_proba`.
        """
        state = self._state
        draws = map_chunks(
            state, *read_rows(state, X, group_ids), Intervals(state, 0.5, 1, min_draws=1).draws
        )
        return draws.swapaxes(0, 1)

    def holdout(self) -> Holdout | None:
        """Return the score on training rows that were held out, which estimates that on new rows.

        It is None for the separable parser, for the compact form of another model, after
        :meth:`adapt`, and for a file from before version 0.3.
        """
        return self._state.holdout

    def explain(self, X: Any, group_ids: Any = None, *, label: Any = None) -> Explanation:
        """Return each row's score, as a base plus a contribution from each column.

        Parameters
        ----------
        X, group_ids
            As for :meth:`predict_proba`.
        label : optional
            The class to explain. By default it is the positive one of two classes, or each row's
            most probable of more.
        """
        return self._explained(*read_rows(self._state, X, group_ids), label)

    def importances(self, X: Any = None, group_ids: Any = None) -> Importances:
        """Return a dict of how far each column moves the scores, largest first.

        That is its mean absolute contribution. A column that decides which piece applies counts
        as far as shuffling it moves the scores, if that is further. The mean is over the rows of
        ``X``; by default, over a sample of the training rows.
        """
        if X is not None:
            table, groups = read_rows(self._state, X, group_ids)
            if not len(table):
                raise Error("X has no rows, so there is nothing to measure importances on.")
            sizes = np.abs(self._explained(table, groups, None).contributions).mean(axis=0)
            some = self._state.scaled(table.take(choose_rows([len(table)], SHUFFLED_ROWS)[0]))
            moves = shuffled_importances(self._state, some)
            return Importances.of(self._state, np.maximum(sizes, moves))
        if (assessment := self._finished_state().assessment) is None:
            raise Error(
                "This model holds no importances: its fit was interrupted, or its file has none. "
                "Pass some rows, as in importances(X)."
            )
        return Importances.of(self._state, assessment.importances)

    def curve(self, column: str | int, *, level: float = 0.9, label: Any = None) -> EffectCurve:
        """Return a column's main effect, with its band, in the column's own units.

        A model with no shared terms gives its score along the column, for the average row. With
        given groups, the curve and its band are the population's, as ``effects()`` are.
        ``label`` picks the class; by default, the positive one.
        """
        level, code = check_level(level), self._state.class_code(label)
        found = effect_curve(state := self._finished_state(), column, code, level)
        return with_line(state, found, code, level) if state.group_ids else found

    def effects(
        self,
        level: float = 0.9,
        *,
        label: Any = None,
        over: str = "population",
        reference: Mapping[ColumnKey, Any] | None = None,
    ) -> PopulationEffects:
        """Return the given groups' mean coefficients and their spread, with intervals.

        Parameters
        ----------
        level : float
            The posterior mass inside an interval.
        label : optional
            The class; by default, the positive one.
        over : {"population", "groups"}
            All groups that there could be, as in lme4's ``fixef``; or the known ones, each counted
            by its rows.
        reference : dict, optional
            For some categories, the level to set the others against, in place of their average.
        """
        state, over = self._state, check_choice("over", over, tuple(AVERAGES))
        codes = reference_codes(state.encoding, reference)
        return population_effects(state, state.class_code(label), check_level(level), over, codes)

    def marginal_effects(
        self,
        X: Any,
        level: float = 0.9,
        group_ids: Any = None,
        *,
        label: Any = None,
        reference: Mapping[ColumnKey, Any] | None = None,
    ) -> MarginalEffects:
        """Return each feature's average effect on the probability, over rows of given groups.

        Of more than 5,000 rows, a fixed sample is used. A category's reference level is by default
        its commonest. The parameters are those of :meth:`predict_proba` and :meth:`effects`.
        """
        state, level, code = self._state, check_level(level), self._state.class_code(label)
        linear_posterior(state, code)
        given = reference_codes(state.encoding, reference)
        table, groups = read_rows(state, X, group_ids)
        if groups is None or not len(table):
            raise Error("X has no rows, so there is nothing to average over.")
        (some,) = choose_rows([len(table)], MOST_ROWS)
        rows = state.scaled(table.take(some))
        return marginal_effects(state, code, rows, groups[some], given, level)

    def group_effects(self, level: float = 0.9, *, label: Any = None) -> GroupEffects:
        """Return each given group's own coefficients, its piece, and its chance of being in that.

        ``label`` picks the class; by default, the positive one.
        """
        state = self._state if self.group_ids is None else self.compact()._state
        return group_effects(state, self._state.class_code(label), check_level(level))

    def to_arviz(
        self,
        X: Any = None,
        y: Any = None,
        group_ids: Any = None,
        *,
        label: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        """Return the draws of a model with given groups, for ArviZ (the ``arviz`` extra).

        They are the population's ``effect`` and ``spread``, the known groups' ``average_effect``
        and ``average_spread``, each ``group_effect``, and the quantities of :meth:`diagnostics`.
        Given the training rows, the result also has each one's log likelihood, for ``arviz.loo``
        and ``arviz.compare``. ``y`` and ``sample_weight`` are by default the columns that the fit
        had, and ``label`` picks the class that is set against the rest.
        """
        rows = None if X is None else read_rows(self._state, X, group_ids)
        return to_arviz(self._state, self._state.class_code(label), rows, y, sample_weight)

    def predict_piece(self, X: Any, group_ids: Any = None, *, label: Any = None) -> Indices:
        """Return each row's position in ``pieces(label=label)``; -1 if its group is unseen.

        With more than two classes, ``label`` is required.
        """
        state = self.compact()._state
        if label is None and len(state.classes) > 2:
            raise Error("Each class has pieces of its own: choose one with label=.")
        locate = partial(state.locate, state.class_code(label))
        return map_chunks(state, *read_rows(state, X, group_ids), locate)

    def compact(self) -> "Model":
        """Return the model for people to read: hard cuts, and one hyperplane for each piece.

        Its predictions are exactly those of :meth:`pieces`. A scorecard is its own compact model.
        """
        return self if self._state.cards else self._compact

    def pieces(self, label: Any = None, *, level: float = 0.9) -> list[Piece]:
        """Return the compact model's pieces, those with most rows first.

        Parameters
        ----------
        label : optional
            The class that the pieces set against the rest. By default it is the positive one of
            two classes, or each in turn of more.
        level : float
            The posterior mass inside the coefficients' intervals.
        """
        state, level = self.compact()._state, check_level(level)
        return [piece for code in self._codes(label) for piece in class_pieces(state, code, level)]

    def summary(self, label: Any = None, *, level: float = 0.9) -> str:
        """Describe the held-out score, the columns that matter and the pieces, as plain text.

        More than two classes are described in brief, and ``label`` gives one of them in full. The
        last line says whether the numbers shown have converged. ``level`` is as in :meth:`pieces`.
        """
        state, level, codes = self._finished_state(), check_level(level), self._codes(label)
        compact = self.compact()._finished_state() if state.has_compact else None
        return summarise(state, compact, codes, level)

    def diagnostics(self) -> Diagnostics:
        """Return R-hat and effective sample sizes for each parse and class."""
        return diagnostics_of(self._state)

    def adapt(
        self,
        X: Any,
        y: Any,
        group_ids: Any = None,
        *,
        sample_weight: Any = None,
        weight_kind: str = "auto",
        random_state: RandomState = 0,
    ) -> "Model":
        """Return a new model that also knows the groups of these rows.

        Each new group joins a piece or starts its own, draw by draw. The training rows are not
        needed, and predictions for the groups already known stay as they are.

        Parameters
        ----------
        X : table of n rows
        y : array-like of shape (n,), or the name of a column of X
            Labels among :attr:`classes`. A group may hold one class, or one row.
        group_ids : array-like of shape (n,), or one id for all rows, optional
            Ids that the model does not know yet; by default, its group column.
        sample_weight : array-like of shape (n,), or the name of a column of X, optional
            Counts or relative weights, as for :func:`dpplc.fit`.
        weight_kind : {"auto", "counts", "relative"}
            By default, the kind that the model was fitted with, or else told by the weights.
        random_state : int, Generator or None
        """
        from dpplc.fitting.adapt import adapt

        state = self._finished_state()
        return Model(adapt(state, X, y, group_ids, random_state, sample_weight, weight_kind))

    def save(self, path: PathLike) -> None:
        """Write the model to a file that :func:`dpplc.load` reads. The write is atomic.

        It replaces only an empty file or a model, and an interrupted model no finished one.
        """
        write_state(self._finished_state(), path)

    def export(self, path: PathLike, to: str | None = None) -> None:
        """Write the model as "onnx", "c", "h", "sql" or "json"; by default, as the suffix says."""
        from dpplc.export import export_model

        export_model(self._state, path, to=to)

    def _finished_state(self) -> ModelState:
        """Return the state with all that is only read. Threads that race here find the same."""
        if (finish := self._finish) is not None:
            self._state, self._finish = finish(), None
        return self._state

    @cached_property
    def _compact(self) -> "Model":
        state = self._finished_state()
        if not state.has_compact:
            raise Error("The fit was interrupted before its compact model was drawn. Fit again.")
        return Model(state.as_compact())

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._state)

    def _explained(self, table: Table, groups: Codes, label: Any) -> Explanation:
        state = self._state
        explain = partial(
            self._explainer.explain, code=None if label is None else state.class_code(label)
        )
        found = map_chunks(state, table, groups, explain, 4 * state.n_features)
        return Explanation(
            labels=state.classes[found[:, 0].astype(np.intp)],
            score=found[:, 1],
            base=found[:, 2],
            contributions=found[:, 3:],
            columns=tuple(source.name for source in state.encoding.used),
        )

    def _codes(self, label: Any) -> Sequence[int]:
        is_each = label is None and len(self._state.classes) > 2
        return self._state.decided_codes if is_each else [self._state.class_code(label)]

    def _lazily(self, method: str, X: Any, group_ids: Any, **options: Any) -> Any:
        from dpplc.distributed.prediction import predict_lazily

        return predict_lazily(self, method, X, group_ids, **options)


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote, in this release or any earlier one.

    The file holds data only: nothing in it is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Model
        It predicts bit for bit as the saved model did.

    Raises
    ------
    dpplc.Error
        If the file is missing, cut short, corrupt, not a model, or from a newer format.
    """
    return Model(read_state(check_path("path", path)))


def decide(probabilities: np.ndarray, threshold: float | None, positive: int) -> Indices:
    """Return each row's class code: the most probable, or by a threshold on one of two."""
    if threshold is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
