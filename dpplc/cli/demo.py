"""Learn a made-up table with three pieces, and compare the model with a single hyperplane."""

import argparse
import time

import numpy as np

from dpplc.cli import flags
from dpplc.cli.output import check_output, csv_lines, open_output
from dpplc.features.table import counted
from dpplc.fitting.fit import fit
from dpplc.model.compact import Piece

_N_TRAINING = 4_000
_N_HELD_OUT = 4_000
_NAMES = ("east", "north")
# The sides of a triangle around the origin: their outward normals, and how far out they lie.
_ANGLES = np.radians([30, 150, 270])
_REACH = 0.95
_SHARPNESS = 8.0


def declare(parser: argparse.ArgumentParser) -> None:
    flags.add_fit_options(parser, "random_state", "n_jobs")
    parser.set_defaults(random_state=0)
    parser.add_argument("--save-data", metavar="CSV", help="write the training rows to this file")


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.save_data)
    rng = np.random.default_rng(arguments.random_state)
    X, y, _ = _triangle(rng, _N_TRAINING)
    X_new, y_new, truth = _triangle(rng, _N_HELD_OUT)
    print(f"{_N_TRAINING:,} points in a square, labelled by a triangle with blurred sides.")
    options = {"random_state": arguments.random_state, "n_jobs": arguments.n_jobs}
    start = time.perf_counter()
    model = fit(X, y, progress=True, **options)
    print(f"Fitted in {time.perf_counter() - start:.1f} s.\n")
    _show_pieces(model.pieces(label="inside"))
    # With all rows in one group there is one piece.
    plane = fit(X, y, group_ids=np.zeros(len(y)), linear=True, **options)
    print(f"\nHeld-out error, on {_N_HELD_OUT:,} new points:")
    for name, labels in {
        "single hyperplane": plane.predict(X_new, group_ids=0),
        "the pieces above": model.compact().predict(X_new),
        "dpplc, full model": model.predict(X_new),
        "the true triangle": truth,
    }.items():
        print(f"  {name:<18} {np.mean(labels != y_new):6.1%}")
    if arguments.save_data is not None:
        cells = [map(repr, X[name].tolist()) for name in _NAMES]
        with open_output(arguments.save_data) as file:
            file.write(csv_lines([(*_NAMES, "label"), *zip(*cells, y.tolist(), strict=True)]))


def _triangle(
    rng: np.random.Generator, n_rows: int
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """Points, their noisy labels, and their labels without the noise."""
    points = rng.uniform(-2, 2, (2, n_rows)).round(3)
    normals = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    margin = _SHARPNESS * (_REACH - normals @ points).min(axis=0)
    noisy, exact = np.where([margin > rng.normal(size=n_rows), margin > 0], "inside", "outside")
    return dict(zip(_NAMES, points, strict=True)), noisy, exact


def _show_pieces(pieces: list[Piece]) -> None:
    print(f"Found {counted(len(pieces), 'piece')}, each positive on the inside:")
    for piece in pieces:
        terms = [f"{w:+6.2f} {name}" for w, name in zip(piece.coef, _NAMES, strict=True)]
        print(f"  {' '.join(terms)} {piece.intercept:+6.2f}   {piece.n_rows:5,} rows")
