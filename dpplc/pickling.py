"""Keeps the pickles of results apart from the package's layout."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def pickled_by_name(kind: Class) -> Class:
    """Have pickles find a class in ``dpplc`` itself, whose ``_HOMES`` must list it."""
    kind.__module__ = "dpplc"
    return kind
