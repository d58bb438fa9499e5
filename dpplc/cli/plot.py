"""Draw a model and, if a file is given, its calibration on those rows."""

import argparse
from pathlib import Path
from typing import Any

from dpplc.cli import flags
from dpplc.cli.data_file import add_columns, read_whole
from dpplc.cli.output import check_output, open_output
from dpplc.errors import Error, import_extra
from dpplc.options import check_count

_WITH_ROWS = ("boundary", "uncertainty", "calibration", "reasons")
_WITHOUT_ROWS = (
    "coefficients",
    "coclustering",
    "n_pieces",
    "traces",
    "curves",
    "importances",
    "forest",
)
_ONLY_FOR = {
    "features": ("boundary", "uncertainty"),
    "column": ("curves",),
    "row": ("reasons",),
    "coefficient": ("forest",),
}
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_DOTS_AN_INCH = 120


def declare(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_data(parser, optional=True)
    parser.add_argument(
        "-o", "--output", metavar="PNG", required=True, help="the picture: PNG, SVG, PDF or JPEG"
    )
    parser.add_argument(
        "--kind",
        choices=("overview", *_WITH_ROWS, *_WITHOUT_ROWS),
        default="overview",
        metavar="KIND",
        help="one of %(choices)s (default: %(default)s)",
    )
    parser.add_argument(
        "--label", help="the class to set against the rest; by default, the positive one"
    )
    parser.add_argument(
        "--features",
        nargs=2,
        metavar="NAME",
        help="the axes of boundary and uncertainty",
    )
    parser.add_argument(
        "--column", action="append", help="a column to draw in curves; by default, the top nine"
    )
    parser.add_argument(
        "--coefficient", metavar="NAME", help="the feature to draw in forest, or (intercept)"
    )
    parser.add_argument(
        "--row",
        metavar="N",
        type=flags.checked(check_count, int),
        help="the row of DATA whose reasons are drawn, from 1 (default: 1)",
    )
    add_columns(parser, target=True)


def run(arguments: argparse.Namespace) -> None:
    kind, suffix = arguments.kind, Path(arguments.output).suffix.lower() or ".png"
    if suffix not in _SUFFIXES:
        raise Error(f"Cannot draw a {suffix} file. End the name in one of {', '.join(_SUFFIXES)}.")
    if kind in _WITH_ROWS and arguments.data is None:
        raise Error(f"--kind {kind} draws rows. Name a DATA file after the model.")
    for flag, kinds in _ONLY_FOR.items():
        if getattr(arguments, flag) and kind not in kinds:
            raise Error(f"--{flag} needs --kind {' or --kind '.join(kinds)}.")
    check_output(arguments.output, arguments.model, arguments.data)
    # This backend needs no display.
    import_extra("matplotlib", "plot", "Plotting").use("agg")
    figure = _draw(arguments)
    with open_output(arguments.output) as file:
        figure.savefig(file, format=suffix[1:], dpi=_DOTS_AN_INCH, bbox_inches="tight")


def _draw(arguments: argparse.Namespace) -> Any:
    from dpplc import plots

    model = flags.load_model(arguments)
    settings = {} if arguments.kind == "importances" else {"label": arguments.label}
    if arguments.data is not None and arguments.kind not in _WITHOUT_ROWS:
        rows = read_whole(model, arguments)
        settings |= {"X": rows.table, "y": rows.labels, "group_ids": rows.group_ids}
        if arguments.kind == "reasons":
            del settings["y"]
            settings["row"] = check_count("--row", arguments.row or 1, 1, len(rows.table)) - 1
    if arguments.column:
        settings["columns"] = arguments.column
    if arguments.coefficient:
        settings["feature"] = arguments.coefficient
    if arguments.features:
        settings["features"] = arguments.features
    return getattr(plots, arguments.kind)(model, **settings).figure
