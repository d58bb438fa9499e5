"""The arguments that several commands share, and flags made from declared options."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from dpplc.errors import Error
from dpplc.model.intervals import check_level
from dpplc.model.model import Model
from dpplc.options import Check, FitOptions
from dpplc.readers.files import TableFile
from dpplc.readers.read_options import ReadOptions
from dpplc.storage.models import load

_DATA_HELP = "a CSV, TSV, Parquet, Excel or svmlight file, perhaps compressed; - is standard input"
_TYPES: dict[str, type] = {"N": int, "YEAR": int, "X": float}
_SHORT_NAMES = {"random_state": ["--seed"], "n_jobs": ["-j"]}


def add_model(parser: argparse.ArgumentParser, *, compact: bool = True) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from 'dpplc fit' or Model.save")
    parser.set_defaults(compact=False)
    if compact:
        parser.add_argument(
            "--compact", action="store_true", help="use the compact model, which summary describes"
        )


def load_model(arguments: argparse.Namespace) -> Model:
    model = load(arguments.model)
    return model.compact() if arguments.compact else model


def add_data(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    """Add the data file, and a flag for each way to overrule how it is read."""
    parser.add_argument("data", metavar="DATA", nargs="?" if optional else None, help=_DATA_HELP)
    group = parser.add_argument_group("reading DATA (each is worked out from the file if left out)")
    for option in fields(ReadOptions):
        flag, details = _flag(option.name), option.metadata
        settings: dict[str, Any] = {"metavar": details["shape"]}
        if not details["shape"]:
            settings = {
                "action": "store_true"
                if option.default is False
                else argparse.BooleanOptionalAction
            }
        elif option.default == ():
            settings["action"] = "append"
        else:
            settings["type"] = checked(details["check"], _TYPES.get(details["shape"], str))
        group.add_argument(flag, help=details["help"], **settings)


def open_data(arguments: argparse.Namespace) -> TableFile:
    options = {option.name: getattr(arguments, option.name) for option in fields(ReadOptions)}
    return TableFile(arguments.data, ReadOptions(**options))


def add_fit_options(parser: Any, *names: str) -> None:
    """Add a flag for each of these options of a fit."""
    for option in fields(FitOptions):
        if option.name not in names:
            continue
        shape, summary = option.metadata["shape"], option.metadata["help"].replace("%", "%%")
        settings: dict[str, Any] = {"metavar": shape}
        if not shape:
            settings = {"action": "store_true"}
        elif shape.startswith("COLUMN"):
            settings["action"] = "append"
            if shape.endswith("?"):
                settings.update(nargs="?", const=True, metavar=shape[:-1])
        else:
            read = checked(option.metadata["check"], _TYPES.get(shape, str))
            settings.update(type=read, default=option.default)
            summary += "" if option.default is None else " (default: %(default)s)"
        flags = *_SHORT_NAMES.get(option.name, []), _flag(option.name)
        parser.add_argument(*flags, dest=option.name, help=summary, **settings)


def add_level(parser: Any, flag: str, summary: str, default: float | None = None) -> None:
    """Add a flag for the level of credible intervals."""
    read = checked(lambda _, level: check_level(level), float)
    parser.add_argument(flag, metavar="LEVEL", type=read, default=default, help=summary)


def checked(check: Check, kind: type) -> Callable[[str], Any]:
    """A reader of a flag's value, which applies the option's own check."""

    def read(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = text
        try:
            return check("it", value)
        except Error as fault:
            raise argparse.ArgumentTypeError(str(fault)) from fault

    return read


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
