"""Keeps arrays aligned on their way between processes.

Dask hands a pickled array back as a view of the message, at any address, and the kernels need
each value at a multiple of its size.
"""

from dataclasses import replace
from typing import Any, TypeVar, cast

import cloudpickle
import numpy as np

from dpplc.fitting.blocks import Block
from dpplc.sampling.rows import Shard

Value = TypeVar("Value")


def seal(task: Any) -> bytes:
    """Pickle a task with its arrays inside, so that loading it allocates them afresh."""
    return cloudpickle.dumps(task)


def aligned(value: Value) -> Value:
    """Return a block or a shard with its arrays aligned, and anything else as it is."""
    if not isinstance(value, Block | Shard):
        return value
    arrays = {name: a for name, a in vars(value).items() if isinstance(a, np.ndarray)}
    copies = {name: array.copy() for name, array in arrays.items() if not array.flags.aligned}
    return cast(Value, replace(cast(Any, value), **copies)) if copies else value
