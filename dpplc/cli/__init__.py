"""The command line. Each command is a module with ``declare(parser)`` and ``run(arguments)``."""

import argparse
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import dpplc
from dpplc.cli import demo, evaluate, export, fit, plot, predict, summary
from dpplc.cli.output import reporting_warnings, say
from dpplc.errors import Error

_COMMANDS = (demo, fit, predict, evaluate, summary, plot, export)
_BAD_INPUT = 1
_BAD_USAGE = 2
# A shell reports the end by a signal as 128 plus its number.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message.rstrip('.')}. See '{self.prog} --help'.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A fault is one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parser().parse_args(argv)
        with _unwinding_on_termination(), reporting_warnings():
            arguments.run(arguments)
            sys.stdout.flush()
    except _UsageError as fault:
        return _fail(str(fault), _BAD_USAGE)
    except BrokenPipeError:
        # The reader has all it wants. Python flushes once more on exit, which must not fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (Error, OSError) as fault:
        return _fail(str(fault), _BAD_INPUT)
    except MemoryError:
        return _fail("Out of memory. Use fewer rows or columns, or --memory-limit.", _BAD_INPUT)
    except KeyboardInterrupt as interruption:
        say(str(interruption) or "Interrupted.")
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dpplc",
        description="Piecewise linear classifiers, learned with a Dirichlet process.",
        epilog="Start with 'dpplc demo'. 'dpplc COMMAND --help' lists a command's flags.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"dpplc {dpplc.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name, text = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        command.set_defaults(run=module.run)
        module.declare(command)
    return parser


def _fail(message: str, status: int) -> int:
    say(f"error: {message}")
    return status


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM remove drafts and scratch files, as an error would."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
