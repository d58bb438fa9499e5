"""Quantities of a draw that do not depend on how its pieces are numbered."""

from typing import Any

import numpy as np

from dpplc.errors import import_extra
from dpplc.posterior import Posterior


def traces(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return each quantity by name, shaped (chain, draw)."""
    named = {
        "n_pieces": posterior.n_pieces,
        "log_likelihood": posterior.log_likelihood,
        "weight_norm": _weight_norm(posterior),
        "concentration": posterior.concentration,
    }
    return {name: trace for name, trace in named.items() if trace is not None}


def to_arviz(posterior: Posterior) -> Any:
    """Return the traces and each group's weights in the installed ArviZ's own container."""
    arviz = import_extra("arviz", "arviz", "to_arviz")
    variables = traces(posterior) | {"weights": posterior.group_weights()}
    if "log_likelihood" in variables:  # ArviZ keeps that name for values by row
        variables["total_log_likelihood"] = variables.pop("log_likelihood")
    dims = {"weights": ["group", "column"]}
    # Each major version accepts the other's call without complaint, and misreads it.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=variables, dims=dims)
    return arviz.from_dict({"posterior": variables}, dims=dims)


def _weight_norm(posterior: Posterior) -> np.ndarray:
    """Return the mean length of the groups' weights, which is slow to mix on separable rows."""
    norms = np.linalg.norm(posterior.piece_weights.astype(np.float64), axis=1)
    draws = posterior.assignments.reshape(posterior.n_pieces.size, -1)
    firsts = posterior._first_piece.ravel()
    totals = [norms[first:][pieces].sum() for first, pieces in zip(firsts, draws, strict=True)]
    return np.reshape(totals, posterior.n_pieces.shape) / draws.shape[1]
