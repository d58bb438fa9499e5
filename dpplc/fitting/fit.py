"""The public `fit`."""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from dpplc.errors import ConvergenceWarning, needing_memory, warn
from dpplc.fitting.checkpoint import Checkpoint
from dpplc.fitting.defaults import ASSESSED_CELLS, ASSESSED_ROWS
from dpplc.fitting.grouped import fit_grouped
from dpplc.fitting.parsed import fit_parsed
from dpplc.fitting.progress import Monitor, progress_bar
from dpplc.fitting.readable import fit_compact, fit_scorecard
from dpplc.fitting.training import Training
from dpplc.model.compact import compact_state
from dpplc.model.explanation import assess
from dpplc.model.model import Model
from dpplc.model.state import ModelState
from dpplc.options import Auto, ColumnKey, ColumnKeys, FitOptions, PathLike, RandomState
from dpplc.readers.inputs import as_file
from dpplc.rowstore.batches import find_roles
from dpplc.rowstore.blocks import Block, RowStore
from dpplc.rowstore.budget import AMPLE, check_groups_fit
from dpplc.rowstore.loading import budget_for, load_rows
from dpplc.rowstore.preparation import Preparation, Preparer
from dpplc.sampling.diagnostics import is_plainly_settled, warn_unless_converged
from dpplc.sampling.moves import check_takes_weights
from dpplc.seeds import child_seed, root_seed
from dpplc.threads import count_threads, single_blas_thread


def fit(
    X: Any,
    y: Any,
    *,
    group_ids: Any = None,
    group_column: str | int | None = None,
    sample_weight: Any = None,
    parser: str = FitOptions.parser,
    n_parses: int = FitOptions.n_parses,
    max_groups: int | Auto = FitOptions.max_groups,
    monotone: Mapping[ColumnKey, int] | None = None,
    shared: ColumnKeys = FitOptions.shared,
    random_intercept: bool = FitOptions.random_intercept,
    random_slopes: bool | ColumnKeys = FitOptions.random_slopes,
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
        The rows that each row counts as, or the column of X that holds that: a weight of 2 is two
        rows, and a row of weight 0 is left out. Prediction does not need the column.
    parser : {"tree", "scorecard", "separable"}
        How rows are split into groups when none are given. A scorecard is a model to read.
    n_parses : int
        The number of randomised parses to average.
    max_groups : int or "auto"
        The most groups that a parse may have.
    monotone : dict, optional
        1 or -1 for each column in which the last class's probability may only rise, or only fall.
    shared : list of str or int
        With given groups, the columns that have one coefficient for all groups.
    random_intercept : bool
        With given groups, whether each has an intercept of its own, about its piece's.
    random_slopes : bool, or list of str or int
        The same for the slopes of these columns or, if true, of all that are not shared.
    sampler : {"auto", "paper", "collapsed"}
        The moves of a sweep. All have the same posterior, and "auto" mixes fastest.
    sigma : float or "auto"
        The prior standard deviation of the weights on scaled features; "auto" learns it.
    concentration : float or "auto"
        The Dirichlet process's λ, larger for more pieces; "auto" learns it.
    n_draws, n_warmup : int or "auto"
        The draws that each chain keeps, and the sweeps that it discards first.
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
    model = _fit_model(as_file(X) or X, y, group_ids, group_column, sample_weight, options)
    try:
        if not model.interrupted:
            by_class = model._state.ensemble.members
            if not all(is_plainly_settled([m.posterior for m in own]) for own in by_class):
                warn_unless_converged(model.diagnostics())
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
    X: Any, y: Any, group_ids: Any, group_column: Any, sample_weight: Any, options: FitOptions
) -> Model:
    roles = find_roles(y, group_ids, group_column, sample_weight)
    has_groups = group_ids is not None or group_column is not None
    options.check_suits(has_groups)
    budget = budget_for(X, options)
    with ExitStack() as stack:
        checkpoint = None
        if options.checkpoint is not None:
            checkpoint = stack.enter_context(Checkpoint(options.checkpoint, options))
        monitor = Monitor(stack.enter_context(progress_bar(options.progress)), checkpoint)
        remember = None if checkpoint is None else checkpoint.match_features
        has_terms = options.parser != "separable" and not has_groups
        n_threads = count_threads(options.n_jobs, spare_memory=budget is not None)
        cells = (budget or AMPLE).survey_cells
        preparer = Preparer(roles, cells, remember, has_terms, 1 if budget else n_threads)
        loaded = load_rows(X, y, group_ids, sample_weight, preparer, budget, options.scratch_dir)
        preparation, store = stack.enter_context(loaded)
        if preparation.is_weighted:
            check_takes_weights(options.sampler)
        check_groups_fit(preparation.n_given_groups, preparation.n_features)
        if checkpoint is not None:
            checkpoint.match_data(_digests(preparation, store))
        training = Training(
            store,
            preparation.class_counts,
            preparation.n_features,
            preparation.n_given_groups,
            n_threads=n_threads,
            monitor=monitor,
            budget=budget,
            width=preparation.width,
        )
        seed = root_seed(options.random_state) if checkpoint is None else checkpoint.seed
        stack.enter_context(single_blas_thread())
        return _draw(training, preparation, options, seed, monitor)


def _digests(preparation: Preparation, store: RowStore) -> list[str]:
    blocks = b"".join(store.visit([Block.digest] * len(store.block_sizes)))
    return [hashlib.sha256(digest + blocks).hexdigest() for digest in preparation.digests()]


def _draw(
    training: Training,
    preparation: Preparation,
    options: FitOptions,
    seed: np.random.SeedSequence,
    monitor: Monitor,
) -> Model:
    """Draw the model. Most callers never read it, so what is only read waits if its rows can."""
    encoding, n_targets = preparation.encoding, len(training.decided_codes)
    monotone = encoding.directions(options.monotone)
    can_wait = training.holds_rows and monitor.checkpoint is None
    if training.n_given_groups:
        monitor.expect(n_targets)
        ensemble = fit_grouped(training, encoding, options, child_seed(seed, 0))
    elif options.parser == "scorecard":
        monitor.expect(n_targets)
        ensemble = fit_scorecard(training, preparation, monotone, options, child_seed(seed, 0))
    else:
        monitor.expect(n_targets * (options.n_parses + (not can_wait)))
        ensemble = fit_parsed(training, encoding.is_code, monotone, options, child_seed(seed, 0))
    state = ModelState(
        classes=preparation.classes,
        encoding=encoding,
        scaling=preparation.scaling,
        group_ids=preparation.group_ids,
        ensemble=ensemble,
        is_compact=options.parser == "scorecard",
    )
    finish = None
    if can_wait and not monitor.stopped:
        finish = partial(
            _finish_later, state, training.reporting_to(Monitor()), options, child_seed(seed, 1)
        )
    else:
        with monitor.absorbing_interrupt():
            monitor.check()
            state = _finished(state, training, options, child_seed(seed, 1))
    if monitor.bar is not None and not monitor.stopped:
        monitor.bar.fill()
    return Model(replace(state, interrupted=monitor.stopped), finish)


def _finished(
    state: ModelState, training: Training, options: FitOptions, seed: np.random.SeedSequence
) -> ModelState:
    """Add what needs the rows and is only read: any compact model, and how each model does."""
    if state.group_ids is None and not state.is_compact:
        state = replace(state, compact=fit_compact(training, state, options, seed))
    rows = training.sample(min(ASSESSED_ROWS, ASSESSED_CELLS // training.n_features))
    X = np.asarray(rows.X)
    on_rows = partial(assess, X=X, groups=rows.groups, codes=rows.codes, weights=rows.weights)
    if state.is_compact:
        return replace(state, assessment=on_rows(state))
    own, beside = training.map(on_rows, [state, compact_state(state)], packs_rows=False)
    beside = replace(beside, full_log_loss=own.log_loss)
    return replace(state, assessment=own, compact_assessment=beside)


def _finish_later(
    state: ModelState, training: Training, options: FitOptions, seed: np.random.SeedSequence
) -> ModelState:
    """Finish the state whole. After Ctrl-C, the next call starts afresh."""
    monitor = Monitor()
    with single_blas_thread():
        finished = _finished(state, training.reporting_to(monitor), options, seed)
    monitor.check()
    return finished
