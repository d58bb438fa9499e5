"""Write a CSV row for each row of a file: the prediction, then each class's probability."""

import argparse
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from dpplc.cli import flags
from dpplc.cli.data_file import DataBatch, add_columns, read_batches
from dpplc.cli.output import check_output, csv_cell, csv_lines, open_output, spelled
from dpplc.errors import DataWarning, Error
from dpplc.model.model import Model, decide
from dpplc.model.rows import read_rows
from dpplc.options import check_count, check_probability, check_size
from dpplc.readers.files import BATCH_BYTES

# A batch of the file takes up to about 30 times its size to turn into lines of output. That is
# held to a tenth of a memory limit, which must cover Python and the model too.
_LIMIT_TO_BATCH = 300
_MIN_BATCH_BYTES = 2**16


def declare(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_data(parser)
    parser.add_argument("-o", "--output", metavar="CSV", help="by default, standard output")
    add_columns(parser, target=False)
    flags.add_level(parser, "--interval", "add each probability's credible interval, such as 0.9")
    parser.add_argument(
        "--threshold",
        metavar="P",
        type=flags.checked(check_probability, float),
        help="predict the positive one of two classes from this probability up",
    )
    parser.add_argument(
        "--reasons",
        metavar="N",
        type=flags.checked(check_count, int),
        default=0,
        help="add the N columns that speak most for each prediction, with their contributions",
    )
    parser.add_argument("--label", help="give the reasons for this class, whatever is predicted")
    parser.add_argument(
        "--keep", metavar="COLUMN", action="append", default=[], help="copy a column, such as an id"
    )
    flags.add_fit_options(parser, "n_jobs")
    parser.add_argument(
        "--memory-limit",
        metavar="SIZE",
        type=flags.checked(check_size, str),
        help="read in smaller batches, to suit a limit such as 200MB",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="predict on this Dask cluster")


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, arguments.model, arguments.data)
    model = flags.load_model(arguments)
    if arguments.label is not None and not arguments.reasons:
        raise Error("--label picks the class of the reasons, so it needs --reasons.")
    if arguments.threshold is not None and len(model.classes) > 2:
        raise Error("--threshold decides between two classes, and this model has more.")
    n_reasons = min(arguments.reasons, len(model._state.encoding.used))
    size = BATCH_BYTES
    if arguments.memory_limit is not None:
        size = min(size, max(_MIN_BATCH_BYTES, arguments.memory_limit // _LIMIT_TO_BATCH))
    batches = read_batches(model, arguments, arguments.keep, size)
    first = next(batches)
    batches = chain([first], batches)
    writer = _Writer(
        model, arguments.interval, arguments.threshold, n_reasons, arguments.label, arguments.n_jobs
    )
    with open_output(arguments.output) as output:
        output.write(writer.header(first))
        if arguments.scheduler is None:
            output.writelines(map(writer.lines, batches))
        else:
            output.writelines(_lines_from_cluster(arguments.scheduler, writer, batches))


@dataclass(frozen=True)
class _Writer:
    model: Model
    level: float | None
    threshold: float | None
    n_reasons: int
    label: str | None
    n_jobs: int | None

    def header(self, batch: DataBatch) -> bytes:
        prefixes = ["p"] if self.level is None else ["p", "lower", "upper"]
        labels = list(map(spelled, self.model.classes.tolist()))
        numbers = [f"{prefix}_{label}" for prefix in prefixes for label in labels]
        places = range(1, self.n_reasons + 1)
        reasons = [f"{word}_{place}" for place in places for word in ("reason", "contribution")]
        names = "prediction", *numbers, *reasons, *(column.name for column in batch.kept)
        return csv_lines([map(csv_cell, names)])

    def lines(self, batch: DataBatch) -> bytes:
        proba = self.model.predict_proba(batch.table, batch.group_ids, n_jobs=self.n_jobs)
        codes = decide(proba, self.threshold, self.model._state.positive)
        # These rows have just been reported on.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            numbers, reasons = (
                np.hstack([proba, *self._interval(batch)]),
                self._reasons(batch, codes),
            )
        columns: list[Iterable[str]] = [
            _cells(self.model.classes.tolist(), codes),
            *(map(repr, cells) for cells in numbers.T.tolist()),
            *reasons,
            *(_cells([*column.levels, None], column.values) for column in batch.kept),
        ]
        return csv_lines(zip(*columns, strict=True))

    def _interval(self, batch: DataBatch) -> tuple[np.ndarray, ...]:
        if self.level is None:
            return ()
        return self.model.predict_interval(
            batch.table, self.level, batch.group_ids, n_jobs=self.n_jobs
        )

    def _reasons(self, batch: DataBatch, codes: np.ndarray) -> list[list[str]]:
        """Return columns of names and of sizes, in turn. Too few reasons leave empty cells."""
        if not self.n_reasons:
            return []
        found = self.model.explain(batch.table, batch.group_ids, label=self.label)
        parts = found.contributions
        if self.label is None and len(self.model.classes) == 2:
            parts = parts * np.where(codes == self.model._state.positive, 1, -1)[:, None]
        best = np.argsort(-parts, axis=1, kind="stable")[:, : self.n_reasons]
        columns = []
        for places, sizes in zip(best.T, np.take_along_axis(parts, best, 1).T, strict=True):
            columns.append(_cells([*found.columns, None], np.where(sizes > 0, places, -1)))
            columns.append([f"{size:.4g}" if size > 0 else "" for size in sizes.tolist()])
        return columns


def _lines_from_cluster(
    address: str, writer: _Writer, batches: Iterable[DataBatch]
) -> Iterator[bytes]:
    from dpplc.distributed.files import map_batches

    # Warnings on a worker reach nobody, so the rows are checked here.
    state = writer.model._state
    checked = (replace(b, table=read_rows(state, b.table, b.group_ids)[0]) for b in batches)
    return map_batches(address, replace(writer, n_jobs=1).lines, checked)


def _cells(values: list[object], codes: np.ndarray) -> list[str]:
    return np.array([csv_cell(value) for value in values], dtype=object)[codes].tolist()
