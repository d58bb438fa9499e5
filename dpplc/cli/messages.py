"""Notes, warnings and errors, each as one line on standard error."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dpplc.errors import ConvergenceWarning, DataWarning
from dpplc.features.encoding import IdentifierWarning
from dpplc.features.matching import Unseen, UnseenWarning

_PYTHON_SPELLING = re.compile(r" \(\w+= in read_table\)")


def say(message: str) -> None:
    """Write one line to standard error."""
    line = " ".join(_PYTHON_SPELLING.sub("", message).splitlines())
    print(f"dpplc: {line}", file=sys.stderr)


@contextmanager
def reporting_warnings() -> Iterator[None]:
    """Report each warning once, when the block has succeeded, so that an error stands alone."""
    texts: dict[str, None] = {}
    unseen: dict[str, Unseen] = {}

    def note(message: Any, *_: Any, **__: Any) -> None:
        if isinstance(message, UnseenWarning):
            for name, rows in message.by_column.items():
                unseen[name] = unseen.get(name, Unseen()) + rows
        else:
            texts[str(message)] = None

    with warnings.catch_warnings():
        warnings.showwarning = note
        warnings.simplefilter("always", DataWarning)
        warnings.simplefilter("always", ConvergenceWarning)
        # The report on the columns says this already.
        warnings.simplefilter("ignore", IdentifierWarning)
        yield
    for text in [*texts, *([UnseenWarning(unseen)] if unseen else [])]:
        say(f"warning: {text}")
