"""Labels, ids and weights pair with rows by position. These checks refuse where that would err."""

import re
from typing import Any

import numpy as np

from dpplc.errors import Error

# The steps of a Dask graph after which the rows' order depends on how the graph was optimised and
# run. An array's own shuffle and rechunking keep to one order, and have other names.
_REORDERING = re.compile(
    r"(shuffle|hash-join)-transfer|(task|simple|disk)shuffle|broadcastjoin|blockwisemerge|^sample-"
)


def is_dask(data: Any) -> bool:
    """Whether ``data`` is a Dask array, data frame or series."""
    return type(data).__module__.partition(".")[0] in ("dask", "dask_expr")


def paired(X: Any, **beside: Any) -> list[Any]:
    """What is given beside a local X, with any Dask collection computed, if its order fits."""
    if any(map(is_dask, beside.values())):
        check_order(X=X, **beside)
        beside = {name: c.compute() if is_dask(c) else c for name, c in beside.items()}
    check_order(X=X, **beside)
    return list(beside.values())


def check_order(**arguments: Any) -> None:
    """Refuse arguments, given by name, whose rows may not come in one order."""
    given = {name: cells for name, cells in arguments.items() if _has_rows(cells)}
    for name, cells in given.items():
        if len(given) > 1 and is_dask(cells) and _is_reordered(cells):
            raise Error(
                f"{name} comes from a Dask merge, shuffle or sample, whose rows may come in "
                f"another order each time, so {' and '.join(given)} cannot be paired by position. "
                "Pass columns of the same Dask frame as they are, such as frame['y'], or persist() "
                "the whole frame before you take them."
            )
    indexed = [(n, c.index) for n, c in given.items() if hasattr(c, "iloc") and not is_dask(c)]
    for name, theirs in indexed[1:]:
        first, ours = indexed[0]
        is_other = len(ours) == len(theirs) and not ours.equals(theirs)
        if is_other and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise other_order(name, first)


def other_order(name: str, first: str) -> Error:
    """Either the index or the position may be meant, as when only one of the two was reset."""
    return Error(
        f"{name} has the index of {first} in another order. Pass {name}.loc[{first}.index] to pair "
        f"the rows by index, or {name}.to_numpy() to pair them by position."
    )


def _has_rows(cells: Any) -> bool:
    """Whether an argument is a table or a column, and not a column's name or one id for all."""
    return cells is not None and not np.isscalar(cells)


def _is_reordered(collection: Any) -> bool:
    # A persisted step keeps its name, but has no function left to run. A task may be a tuple.
    graph = collection.__dask_graph__().items()
    steps = (
        key
        for key, task in graph
        if hasattr(task, "func") or (isinstance(task, tuple) and callable(task[0]))
    )
    return any(map(_REORDERING.search, {k[0] if isinstance(k, tuple) else k for k in steps}))
