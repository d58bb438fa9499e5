"""The public `fit`."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any

from dpplc.errors import ConvergenceWarning, needing_memory, warn
from dpplc.features.learning import ColumnRoles
from dpplc.fitting.assembly import assemble_model
from dpplc.fitting.checkpoint import Checkpoint
from dpplc.fitting.progress import Monitor, progress_bar
from dpplc.fitting.training import Training
from dpplc.model.model import Model
from dpplc.model.summary import diagnostics_of
from dpplc.options import Auto, ColumnKey, ColumnKeys, FitOptions, PathLike, RandomState
from dpplc.readers.inputs import as_file
from dpplc.rowstore.batches import Beside, find_roles
from dpplc.rowstore.budget import AMPLE, check_groups_fit
from dpplc.rowstore.loading import budget_for, load_rows
from dpplc.rowstore.preparation import Preparer
from dpplc.sampling.diagnostics import is_plainly_settled, warn_unless_converged
from dpplc.sampling.moves import check_takes_weights
from dpplc.seeds import root_seed
from dpplc.threads import count_threads, single_blas_thread


def fit(
    X: Any,
    y: Any,
    *,
    group_ids: Any = None,
    group_column: str | int | None = None,
    sample_weight: Any = None,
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
) -> Model:
    """Fit a piecewise linear classifier.

    Parameters
    ----------
    X : table of shape (n, columns)
        An array, lists, a data frame, a sparse matrix, the path of a file, or a Dask array or
        data frame. Columns may hold numbers, booleans, categories, text, dates and gaps.
    y : array-like of shape (n,), str or int
        The labels, or the name or position of the column of X that holds them. Rows with no
        label are left out, with a warning.
    group_ids : array-like of shape (n,), optional
        Each row's group, such as a site or a customer. Given groups replace the parse.
    group_column : str or int, optional
        The column of X that holds the group ids, in place of ``group_ids``.
    sample_weight : array-like of shape (n,), str or int, optional
        Counts or relative weights, or the column of X that holds them. A row of weight 0 is left
        out. Prediction does not need the column.
    hold_out_by : array-like of shape (n,), str or int, optional
        Ids, such as customers', or the column of X that holds them, which is then no feature. Rows
        with one id are held out together, so the model is chosen and scored for new ids.
    hold_out_latest : str or int, optional
        A column of dates or numbers. The rows in which it is largest are those held out.
    parser : {"tree", "scorecard", "separable"}
        How rows are split into groups when none are given. A scorecard is a model to read.
    n_parses : int or "auto"
        The number of randomised parses to average; "auto" lets held-out rows choose.
    max_groups : int or "auto"
        The most groups that a parse may have.
    monotone : dict, optional
        1 or -1 for each column in which the positive class may only gain, or only lose.
    positive_class : label, optional
        The class that ``monotone``, thresholds and readings speak of. By default it is the last: in
        sorted order, or in an ordered category's own.
    weight_kind : {"auto", "counts", "relative"}
        Whether a row stands for as many rows as its weight, or its weight only says how much it
        matters. "auto" tells by the weights, and ``model.weight_kind`` says what it took.
    class_weight : dict or "balanced", optional
        Multiplies each class's odds, after learning. "balanced" gives all the same total weight.
    min_level_count : int
        Levels, pairs of levels and exact values with fewer rows are pooled, and are not stored.
    shared : bool, or list of str or int
        With given groups, the columns that have one coefficient for all groups; if true, all do.
    random_intercept : bool
        With given groups, whether each has an intercept of its own, about its piece's.
    random_slopes : bool, or list of str or int
        The same for the slopes of these columns or, if true, of all that are not shared.
    crossed : list of str or int
        With given groups, columns of further groupings, such as items. Each level has a random
        intercept.
    linear : bool
        With given groups, whether to fit the paper's model alone. Otherwise all groups also share
        curves and pairs, if held-out rows clearly gain by them.
    sampler : {"auto", "paper", "collapsed"}
        The moves of a sweep. All have the same posterior, and "auto" mixes fastest.
    sigma : float or "auto"
        The prior standard deviation of the weights on scaled features; "auto" learns it.
    concentration : float or "auto"
        The Dirichlet process's λ, larger for more pieces; "auto" learns it.
    n_draws, n_warmup : int or "auto"
        The draws that each chain keeps, and the sweeps that it discards first. With given groups,
        "auto" draws until the effects have converged, up to a cap.
    n_chains : int or "auto"
        The chains for each parse.
    n_jobs : int, optional
        The number of threads; by default, every core. It does not change the result.
    random_state : int or NumPy generator, optional
        A seed, for a repeatable fit.
    progress : bool
        Whether to show a progress bar, which appears only on a terminal or in a notebook.
    checkpoint : path, optional
        A file that keeps the fit as it goes. The same call resumes from it, with the same result
        as an unbroken fit; other data or options are refused.
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". The input is streamed and the rows are kept on disk, so
        that Python and the fit together stay under this size.
    scratch_dir : path, optional
        Where rows are kept under ``memory_limit``; by default, the temporary folder.

    Returns
    -------
    Model
        After Ctrl-C, a model of what was drawn so far, whose ``interrupted`` is true.

    Raises
    ------
    Error
        If the data or an option cannot be used.
    KeyboardInterrupt
        After Ctrl-C, if too little was drawn to predict with.
    """
    arguments = locals()
    options = FitOptions(**{option.name: arguments[option.name] for option in fields(FitOptions)})
    roles, beside = find_roles(
        y, group_ids, group_column, sample_weight, hold_out_by, hold_out_latest
    )
    has_groups = group_ids is not None or group_column is not None
    options.check_suits(has_groups, hold_out_by is not None or hold_out_latest is not None)
    has_terms = options.parser != "separable" and not has_groups
    model = _fit_model(as_file(X) or X, roles, beside, has_terms, options)
    try:
        if not model.interrupted:
            if not all(map(is_plainly_settled, model._state.posteriors)):
                warn_unless_converged(diagnostics_of(model._state, with_effects=False))
            return model
    except KeyboardInterrupt:
        model = Model(replace(model._state, interrupted=True))
    message = "The fit was interrupted, and the model holds only what was drawn until then."
    warn(ConvergenceWarning(message))
    return model


@needing_memory(
    "The fit ran out of memory. Set memory_limit (--memory-limit) to keep the rows on disk, or ask "
    "for fewer draws or groups."
)
def _fit_model(
    X: Any, roles: ColumnRoles, beside: Beside, has_terms: bool, options: FitOptions
) -> Model:
    budget = budget_for(X, options)
    with ExitStack() as stack:
        checkpoint = None
        if options.checkpoint is not None:
            checkpoint = stack.enter_context(Checkpoint(options.checkpoint, options))
        monitor = Monitor(stack.enter_context(progress_bar(options.progress)), checkpoint)
        n_threads = count_threads(options.n_jobs, spare_memory=budget is not None)
        cells = (budget or AMPLE).survey_cells
        preparer = Preparer(
            roles, cells, options, checkpoint, has_terms, 1 if budget else n_threads
        )
        loaded = load_rows(X, beside, preparer, budget, options.scratch_dir)
        preparation, store = stack.enter_context(loaded)
        if preparation.is_weighted:
            check_takes_weights(options.sampler)
        check_groups_fit(preparation.n_given_groups, preparation.width)
        if checkpoint is not None:
            checkpoint.match_data(preparation, store)
        training = Training(
            store,
            preparation.class_counts,
            preparation.n_features,
            preparation.n_given_groups,
            n_threads=n_threads,
            monitor=monitor,
            budget=budget,
            width=preparation.width,
            are_counts=preparation.weighing.kind == "counts",
        )
        seed = root_seed(options.random_state) if checkpoint is None else checkpoint.seed
        stack.enter_context(single_blas_thread())
        stack.enter_context(training.pool.open())
        return assemble_model(training, preparation, options, seed, monitor)
