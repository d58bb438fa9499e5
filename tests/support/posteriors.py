"""Posteriors written by hand."""

import numpy as np

from dpplc.sampling.posterior import Posterior


def posterior_of(partitions, weights, *, concentration=1.0, scale=1.0, sizes=None):
    """Return one chain. ``partitions`` is (draws, J), and ``weights`` is (draws, labels, d).

    Each draw's pieces are renumbered in order of appearance, as a sampler might number them.
    """
    assignments, pieces = [], []
    for labels, planes in zip(np.asarray(partitions), np.asarray(weights), strict=True):
        used = list(dict.fromkeys(labels.tolist()))
        numbers = np.zeros(max(used) + 1, np.int32)
        numbers[used] = range(len(used))
        assignments.append(numbers[labels])
        pieces.append(planes[used])
    shape = (1, len(pieces), pieces[0].shape[1])
    return Posterior(
        assignments=np.array([assignments]),
        piece_weights=np.concatenate(pieces, dtype=np.float32),
        concentration=np.full(shape[:2], concentration),
        base_mean=np.zeros(shape, np.float32),
        base_scale=np.full(shape, scale, np.float32),
        log_likelihood=None,
        group_sizes=np.ones(len(assignments[0]), np.int64) if sizes is None else np.array(sizes),
    )


def assert_same_compact(model, found, expected):
    """A stored compact model predicts as it did. Given groups derive theirs anew, and nearly so."""
    if model.group_ids is None or model.compact() is model:
        np.testing.assert_allclose(found, expected["compact"], rtol=0, atol=1e-5)
    else:
        assert np.abs(found - expected["compact"]).mean() < 0.05
