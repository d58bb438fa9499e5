"""Describe a model: its held-out score, the columns that matter, and its pieces."""

import argparse

from dpplc.cli import flags


def declare(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser, compact=False)
    flags.add_level(parser, "--level", "of the coefficients' intervals (default: %(default)s)", 0.9)
    parser.add_argument("--label", help="describe this class in full, against the rest")
    parser.add_argument("--columns", action="store_true", help="say how each column was read, too")
    parser.add_argument(
        "--diagnostics", action="store_true", help="print the R-hats of the model's chains, too"
    )


def run(arguments: argparse.Namespace) -> None:
    model = flags.load_model(arguments)
    print(model.summary(arguments.label, level=arguments.level))
    if arguments.diagnostics:
        print("\nDiagnostics", model.diagnostics(), sep="\n")
    if arguments.columns:
        print("\nColumns", *model._state.encoding.describe(), sep="\n")
