"""A `Lookup` in ONNX, whose operators can lower, split and match text, but cannot cut it."""

import re

import numpy as np

from dpplc.export.expressions import Expression
from dpplc.export.lookup import Lookup
from dpplc.export.onnx_graph import Graph

TEXT_OPERATORS = frozenset({"StringSplit", "RegexFullMatch"})

# By whether zeros may lead: numbers so short that a double tells them apart.
_NUMBERS = {True: r"-?[0-9]{1,15}(\.[0-9]*)? *", False: r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*)? *"}


def codes_of(graph: Graph, texts: Expression, lookup: Lookup) -> Expression:
    """Return the code of each of a vector of texts, or -1."""
    keys, codes = texts, lookup.keys
    if lookup.folds:
        keys, codes = _folded(graph, texts, codes)
    found = _encoded(graph, keys, codes)
    pattern = _NUMBERS[lookup.unpads]
    numbers = {float(key): code for key, code in codes.items() if re.fullmatch(pattern, key)}
    if lookup.trims and numbers:
        is_number = graph.node("RegexFullMatch", keys, pattern=pattern)
        values = graph.cast(graph.node("Where", is_number, keys, _texts("1e30")), np.float64)
        tensor = graph.onnx.numpy_helper.from_array
        by_value = graph.node(
            "LabelEncoder",
            values,
            domain="ai.onnx.ml",
            keys_tensor=tensor(np.array(list(numbers))),
            values_tensor=tensor(np.array(list(numbers.values()), np.int64)),
            default_tensor=tensor(np.array([-1], np.int64)),
        )
        found = _or_else(graph, found, by_value)
    return _or_else(graph, _encoded(graph, texts, lookup.texts), found)


def _folded(
    graph: Graph, texts: Expression, codes: dict[str, int]
) -> tuple[Expression, dict[str, int]]:
    """Return the texts and the keys in lower case, each as the same number of words."""
    n_words = 2 + max((key.count(" ") for key in codes), default=0)  # one more than any key has
    # A last row with that many makes sure of the words' columns, and that there is a row at all.
    padded = graph.node("Concat", texts, _texts("x " * n_words), axis=0)
    lowered = graph.node(
        "StringNormalizer", padded, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
    words = graph.node("StringSplit", lowered, n_outputs=2, maxsplit=n_words)
    joined = graph.node("Gather", words, np.int64(0), axis=1)
    for place in range(1, n_words):
        spaced = graph.node("StringConcat", joined, _texts(" "))
        word = graph.node("Gather", words, np.int64(place), axis=1)
        joined = graph.node("StringConcat", spaced, word)
    keys = {key + " " * (n_words - 1 - key.count(" ")): code for key, code in codes.items()}
    return graph.node("Slice", joined, [0], [-1]), keys


def _encoded(graph: Graph, texts: Expression, codes: dict[str, int]) -> Expression:
    codes = codes or {"": -1}  # a table may not be empty
    return graph.node(
        "LabelEncoder",
        texts,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1,
    )


def _or_else(graph: Graph, first: Expression, second: Expression) -> Expression:
    return graph.node("Where", graph.node("Less", first, [0]), second, first)


def _texts(text: str) -> np.ndarray:
    return np.array([text], object)
