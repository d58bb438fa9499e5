"""The parse for people to read: a few hard cuts, each on at most three columns.

It minimises a description length: minus the log evidence of each piece, plus a price for each
cut. Nothing in it is random.
"""

import numpy as np
from numpy.typing import NDArray

from dpplc.parsing.readable.growth import grow
from dpplc.parsing.readable.planes import fit_plane
from dpplc.parsing.readable.tidying import Tidier
from dpplc.parsing.readable.tree import Node

# A piece must also save this share of a single plane's loss, and at least a few nats.
_MIN_GAIN_SHARE = 0.005
_MIN_GAIN = 3.0


def readable_tree(X: NDArray[np.floating], positive: NDArray[np.bool_], max_leaves: int) -> Node:
    """Parse scaled rows, given in random order. Leaves that one plane suits share a number."""
    rows = X.astype(np.float64)
    signed = np.column_stack([rows, np.ones(len(rows))]) * np.where(positive, 1, -1)[:, None]
    root = fit_plane(signed)
    min_gain = max(_MIN_GAIN, _MIN_GAIN_SHARE * root.loss)
    tree, planes = grow(rows, signed, root, max_leaves, min_gain)
    return Tidier(rows, signed, planes, min_gain).tidy(tree) if len(planes) > 1 else tree
