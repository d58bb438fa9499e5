"""Measure a model on a file with labels: error, log loss and, for two classes, how it ranks."""

import argparse
import json

import numpy as np

from dpplc.cli import flags
from dpplc.cli.data_file import add_columns, read_batches
from dpplc.errors import Error
from dpplc.features.labels import label_codes, warn_unlabelled
from dpplc.features.table import listed
from dpplc.model.holdout import LEAST_PROBABILITY, ranking
from dpplc.options import check_probability

_LINES = {
    "rows": "rows               {:,}",
    "error": "error              {:.2%}",
    "log_loss": "log loss           {:.4f}",
    "auc": "AUC                {:.4f}",
    "average_precision": "average precision  {:.4f}",
    "threshold": "threshold          {:g}",
    "precision": "precision          {:.2%}",
    "recall": "recall             {:.2%}",
}


def declare(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_data(parser)
    add_columns(parser, target=True)
    parser.add_argument(
        "--threshold",
        metavar="P",
        type=flags.checked(check_probability, float),
        help="the probability from which a row counts as flagged, for precision and recall; 0.5",
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    flags.add_fit_options(parser, "n_jobs")


def run(arguments: argparse.Namespace) -> None:
    model = flags.load_model(arguments)
    encoding = model._state.encoding
    if not (arguments.target or encoding.target or encoding.named):
        raise Error("The model's columns have no names. Name the column of labels with --target.")
    if arguments.threshold is not None and len(model.classes) > 2:
        raise Error("--threshold decides between two classes, and this model has more.")
    scores, n_unlabelled = _Scores(model._state.positive), 0
    for batch in read_batches(model, arguments):
        if batch.labels is None:
            raise Error(
                f"Name the column of labels with --target. There are {listed(batch.table.names)}."
            )
        codes = label_codes(model.classes, batch.labels, len(batch.table))
        proba = model.predict_proba(batch.table, batch.group_ids, n_jobs=arguments.n_jobs)
        scores.add(proba[codes >= 0], codes[codes >= 0])
        n_unlabelled += int(np.count_nonzero(codes < 0))
    if scores.n_rows == 0:
        raise Error(f"{arguments.data} has no row with a label, so there is nothing to measure.")
    warn_unlabelled(n_unlabelled)
    figures = scores.figures(0.5 if arguments.threshold is None else arguments.threshold)
    lines = (_LINES[name].format(value) for name, value in figures.items())
    print(json.dumps(figures) if arguments.json else "\n".join(lines))


class _Scores:
    """Sums over the batches and, for two classes, each row's probability of the positive one."""

    def __init__(self, positive: int) -> None:
        self._positive = positive
        self.n_rows = 0
        self._n_errors = 0
        self._loss = 0.0
        self._scores, self._are_positive = [np.empty(0)], [np.empty(0, bool)]

    def add(self, proba: np.ndarray, codes: np.ndarray) -> None:
        given = proba[np.arange(len(codes)), codes]
        self.n_rows += len(codes)
        self._n_errors += int(np.count_nonzero(proba.argmax(axis=1) != codes))
        self._loss -= float(np.log(np.maximum(given, LEAST_PROBABILITY)).sum())
        if proba.shape[1] == 2:
            self._scores.append(proba[:, self._positive].copy())
            self._are_positive.append(codes == self._positive)

    def figures(self, threshold: float) -> dict[str, float]:
        figures = {
            "rows": self.n_rows,
            "error": self._n_errors / self.n_rows,
            "log_loss": self._loss / self.n_rows,
        }
        scores, is_positive = np.concatenate(self._scores), np.concatenate(self._are_positive)
        if is_positive.any() and not is_positive.all():
            auc, precision = ranking(scores, is_positive, np.ones(len(scores)))
            flagged = is_positive[scores >= threshold]
            figures |= {"auc": auc, "average_precision": precision, "threshold": threshold}
            figures["precision"] = float(flagged.sum() / max(len(flagged), 1))
            figures["recall"] = float(flagged.sum() / is_positive.sum())
        return figures
