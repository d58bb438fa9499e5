"""Members in which each group predicts with its consensus piece's one hyperplane."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpplc.model.consensus import Indices, consensus, piece_draws
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import base_moments, join_shares
from dpplc.model.prediction import Codes
from dpplc.partition.gates import GivenGate
from dpplc.sampling.moments import Moments
from dpplc.sampling.posterior import Posterior


def consensus_planes(posterior: Posterior) -> tuple[Indices, NDArray[np.float64]]:
    """Return each group's consensus piece, and each piece's mean weights."""
    partition = consensus(posterior)
    return partition, piece_draws(posterior, partition).mean(axis=0)


def compact_given(ensemble: Ensemble) -> Ensemble:
    """Return the compact form of an ensemble with given groups, from its unwarped members."""
    members = tuple((_compact_given(first.posterior),) for first, *_ in ensemble.members)
    return Ensemble(ensemble.n_features, members)


def member_partition(member: Member) -> tuple[Indices, NDArray[np.float32]]:
    """Return each group's piece in a compact member, and the pieces, those with most rows first.

    They are read off the weights that predict, so the two cannot disagree.
    """
    sizes = member.posterior.group_sizes
    planes, partition = np.unique(member.moments.means[: len(sizes)], axis=0, return_inverse=True)
    by_size = np.argsort(-np.bincount(partition.ravel(), sizes), kind="stable")
    return np.argsort(by_size)[partition.ravel()], planes[by_size]


def locate(member: Member) -> Callable[[NDArray[np.float32], Codes], Indices]:
    """Return the function from scaled rows and their groups to pieces; -1 for an unseen group."""
    pieces, gate = np.append(member_partition(member)[0], -1), member.gate

    def located(X: NDArray[np.float32], groups: Codes) -> Indices:
        if isinstance(gate, GivenGate):
            return np.full(len(X), -1) if groups is None else pieces[groups]
        return pieces[gate.route(X)]

    return located


def _compact_given(posterior: Posterior) -> Member:
    partition, planes = consensus_planes(posterior)
    joins = join_shares(posterior).mean()
    shares = np.append(joins * np.bincount(partition) / len(partition), 1 - joins)
    weights = np.vstack([planes[partition], planes, base_moments(posterior)[0]])
    gate = GivenGate(len(partition), shares.astype(np.float32))
    return Member(gate, Moments.exact(weights), posterior)
