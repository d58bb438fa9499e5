"""Measure a model on a file with labels: error, log loss and, for two classes, AUC."""

import argparse
import json

import numpy as np

from dpplc.cli import flags
from dpplc.cli.data_file import add_columns, read_batches
from dpplc.errors import Error
from dpplc.features.labels import label_codes, warn_unlabelled
from dpplc.features.table import listed

_LEAST_PROBABILITY = 1e-15
_LINES = {
    "rows": "rows      {:,}",
    "error": "error     {:.2%}",
    "log_loss": "log loss  {:.4f}",
    "auc": "AUC       {:.4f}",
}


def declare(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_data(parser)
    add_columns(parser, target=True)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    flags.add_fit_options(parser, "n_jobs")


def run(arguments: argparse.Namespace) -> None:
    model = flags.load_model(arguments)
    encoding = model._state.encoding
    if not (arguments.target or encoding.target or encoding.named):
        raise Error("The model's columns have no names. Name the column of labels with --target.")
    scores, n_unlabelled = _Scores(), 0
    for batch in read_batches(model, arguments):
        if batch.labels is None:
            raise Error(
                f"Name the column of labels with --target. There are {listed(batch.table.names)}."
            )
        codes = label_codes(model.classes, batch.labels, len(batch.table), "The target")
        proba = model.predict_proba(batch.table, batch.group_ids, n_jobs=arguments.n_jobs)
        scores.add(proba[codes >= 0], codes[codes >= 0])
        n_unlabelled += int(np.count_nonzero(codes < 0))
    if scores.n_rows == 0:
        raise Error(f"{arguments.data} has no row with a label, so there is nothing to measure.")
    warn_unlabelled(n_unlabelled)
    figures = scores.figures()
    lines = (_LINES[name].format(value) for name, value in figures.items())
    print(json.dumps(figures) if arguments.json else "\n".join(lines))


class _Scores:
    """Sums over the batches and, for two classes, each class's probabilities of the second."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._n_errors = 0
        self._loss = 0.0
        self._by_class: tuple[list[np.ndarray], ...] = ([np.empty(0)], [np.empty(0)])

    def add(self, proba: np.ndarray, codes: np.ndarray) -> None:
        given = proba[np.arange(len(codes)), codes]
        self.n_rows += len(codes)
        self._n_errors += int(np.count_nonzero(proba.argmax(axis=1) != codes))
        self._loss -= float(np.log(np.maximum(given, _LEAST_PROBABILITY)).sum())
        if proba.shape[1] == 2:
            for code, parts in enumerate(self._by_class):
                parts.append(proba[codes == code, 1])

    def figures(self) -> dict[str, float]:
        figures = {
            "rows": self.n_rows,
            "error": self._n_errors / self.n_rows,
            "log_loss": self._loss / self.n_rows,
        }
        negatives, positives = (np.sort(np.concatenate(parts)) for parts in self._by_class)
        if len(negatives) and len(positives):
            # The share of pairs in the right order, with half a point for a tie.
            below, not_above = (negatives.searchsorted(positives, s) for s in ("left", "right"))
            figures["auc"] = float((below + not_above).mean()) / (2 * len(negatives))
        return figures
