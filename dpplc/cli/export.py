"""Write a model as ONNX, C (and its header), SQL or JSON, to predict where there is no Python."""

import argparse
from pathlib import Path

from dpplc.cli import flags
from dpplc.cli.output import check_output, open_output
from dpplc.errors import Error
from dpplc.export import FORMATS, render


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
            file.write(render(model, to))
        return
    output = output or str(Path(arguments.model).with_suffix(FORMATS[to].suffix))
    check_output(output, arguments.model)
    model.export(output, to=to)
    print(f"Saved {output}")
