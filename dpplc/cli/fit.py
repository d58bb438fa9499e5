"""Fit a model to a file, and say how each column was read."""

import argparse
from dataclasses import fields, replace
from typing import NoReturn

from dpplc.cli import flags
from dpplc.cli.output import check_output
from dpplc.errors import Error
from dpplc.features.table import listed, quoted
from dpplc.fitting.fit import fit
from dpplc.model.model import Model
from dpplc.model.summary import fit_lines, headline
from dpplc.options import FitOptions
from dpplc.readers import svmlight
from dpplc.readers.files import TableFile
from dpplc.readers.read_options import find_file_column
from dpplc.storage.container import holds_finished_model

_OPTIONS = [option.name for option in fields(FitOptions) if option.name != "progress"]
_ROLES = {
    "group": "the column of given groups' ids",
    "weight": "the column of counts or of relative weights",
    "hold_out_by": "a column of ids, such as customers', whose rows are held out together",
    "hold_out_latest": "a column of dates or numbers; the rows where it is largest are held out",
}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target", metavar="COLUMN", help="the column of labels: a name, a number from 1, or last"
    )
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    for name, summary in _ROLES.items():
        parser.add_argument("--" + name.replace("_", "-"), metavar="COLUMN", help=summary)
    parser.add_argument("-q", "--quiet", action="store_true", help="no report and no progress bar")
    flags.add_data(parser)
    group = parser.add_argument_group("the fit")
    flags.add_fit_options(group, *_OPTIONS)
    group.add_argument("--scheduler", metavar="ADDRESS", help="fit on this Dask cluster")


def run(arguments: argparse.Namespace) -> None:
    if arguments.output == "-":
        raise Error("A model is not written to standard output. Give -o the name of a file.")
    check_output(arguments.output, arguments.data, arguments.checkpoint, is_model=True)
    file = flags.open_data(arguments)
    if keys := tuple(filter(None, (getattr(arguments, key) for key in ("target", *_ROLES)))):
        file = file.expecting(keys)
    model = _fit(file, arguments)
    try:
        model._finished_state()
    except KeyboardInterrupt:  # in the compact model, which the rest can do without
        model = Model(replace(model._state, interrupted=True))
    if model.interrupted:
        _save_unfinished(model, arguments.output)
    model.save(arguments.output)
    if not arguments.quiet:
        print(*model._state.encoding.describe(), sep="\n")
        print(f"\nClasses: {listed(model.classes)}")
        print(
            *fit_lines(model._state),
            f"Saved {arguments.output}: {headline(model._state)}",
            sep="\n",
        )


def _save_unfinished(model: Model, output: str) -> NoReturn:
    """Save what was drawn, under another name if the output holds a finished model."""
    path, kept = output, ""
    if holds_finished_model(output):
        path, kept = f"{output}.interrupted", f" The finished model in {output} is kept."
    model.save(path)
    raise KeyboardInterrupt(f"Interrupted. What was drawn is saved in {path}.{kept}")


def _direction(text: str) -> tuple[str, int]:
    column, _, sign = text.rpartition("=")
    if not column or sign not in ("1", "+1", "-1"):
        raise Error(f"--monotone takes COLUMN=1 or COLUMN=-1; found {quoted(text)}.")
    return column, int(sign)


def _fit(file: TableFile, arguments: argparse.Namespace) -> Model:
    """Fit the file, after a check of every column that is named against its first lines."""
    head = file.head()

    def name(key: str) -> str:
        try:
            return head.names[find_file_column(head.names, key)]
        except Error as fault:
            raise Error(" ".join([str(fault), *head.notes])) from None

    target = arguments.target or (svmlight.TARGET if file.format == "svmlight" else None)
    if target is None:
        raise Error(f"Name the column of labels with --target. There are {listed(head.names)}.")
    keys = (getattr(arguments, role) for role in _ROLES)
    group, weight, by, latest = (None if key is None else name(key) for key in keys)
    shared, slopes = arguments.shared or [], arguments.random_slopes or []
    options = {option: getattr(arguments, option) for option in _OPTIONS}
    options.update(
        progress=not arguments.quiet,
        sample_weight=weight,
        hold_out_by=by,
        hold_out_latest=latest,
        monotone=[(name(key), sign) for key, sign in map(_direction, arguments.monotone or [])],
        shared=True in shared or [name(key) for key in shared],
        crossed=[name(key) for key in arguments.crossed or []],
        random_slopes=True in slopes or [name(key) for key in slopes],
    )
    if arguments.scheduler is None:
        return fit(file, name(target), group_column=group, **options)
    from dpplc.distributed.files import fit_file

    return fit_file(arguments.scheduler, file, name(target), group, **options)
