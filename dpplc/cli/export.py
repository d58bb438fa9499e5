"""Write a model as ONNX, C (and its header), SQL or JSON, to predict where there is no Python."""

import argparse
from pathlib import Path

from dpplc.cli import flags
from dpplc.cli.output import check_output, open_output
from dpplc.errors import Error
from dpplc.export import FORMATS, render

# Every format names its maker within this many bytes.
_SIGNED_BYTES = 200


def declare(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument(
        "--to",
        type=str.lower,
        choices=list(FORMATS),
        help="by default, as the output's suffix says",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="by default, MODEL with the format's suffix; - is standard output",
    )


def run(arguments: argparse.Namespace) -> None:
    to, output = arguments.to, arguments.output
    if to is None and output in (None, "-"):
        raise Error(f"Name the format with --to: {', '.join(FORMATS)}.")
    model = flags.load_model(arguments)
    if output == "-":
        with open_output(output) as file:
            file.write(render(model._state, to))
        return
    output = output or _default_output(Path(arguments.model), FORMATS[to].suffix)
    check_output(output, arguments.model)
    model.export(output, to=to)
    print(f"Saved {output}")


def _default_output(model: Path, suffix: str) -> str:
    """The user has not named this file, so it replaces only an earlier export."""
    path = model.with_suffix(suffix)
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if b"dpplc" not in file.read(_SIGNED_BYTES):
                raise Error(f"{path} exists, and is not an export. Name the output with -o.")
    return str(path)
