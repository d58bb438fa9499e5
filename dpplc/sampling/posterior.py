"""The draws of one or more chains: the buffer that they fill, and the read-only result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Floats, Indices, Singles
from dpplc.chunks import cut_rows
from dpplc.errors import Error, import_extra
from dpplc.invariants import check_array, require
from dpplc.pickling import pickled_by_name
from dpplc.sampling.plan import Prior
from dpplc.threads import cached_property

MoveCount: TypeAlias = tuple[str, int, int]  # a move's name, its proposals, and those accepted
_CHUNK_VALUES = 1 << 20
_COUNT_KEY = "count."  # in a snapshot, before a move's name


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior:
    """Draws from the posterior of the partition and the weights.

    Make one with `dpplc.sample_posterior`, or find a model's in ``model.posteriors``.

    Attributes
    ----------
    assignments : ndarray of shape (chain, draw, J)
        Each group's piece. Groups are in sorted id order. Each draw numbers its own pieces from
        0, so a number means nothing from one draw to the next.
    n_pieces : ndarray of shape (chain, draw)
        K, the number of pieces.
    piece_weights : ndarray of shape (n_pieces.sum(), d)
        The pieces of every draw, one draw after another and one chain after another.
    concentration : ndarray of shape (chain, draw)
        λ, which is constant unless it was learned.
    base_mean, base_scale : ndarray of shape (chain, draw, d)
        The mean and standard deviations of the base measure. A shared column's scale is 0.
    log_likelihood : ndarray of shape (chain, draw), or None
        Σ log Φ(±(offset + wᵀx)) over all rows, each times its weight. Only
        the ``"auto"`` sampler computes it.
    group_sizes : ndarray of shape (J,)
        The number of rows in each group. With weights it is their sum, rounded, and at least 1
        for a group that has rows.
    move_counts : tuple of (str, int, int)
        Each move that can reject, with the proposals that it made after warm-up and those that
        were accepted, summed over the chains.
    deviations : ndarray of shape (chain, draw, J, r), or None
        With random effects, how far each group is from its piece, in the r columns that have them.
    deviation_scale : ndarray of shape (chain, draw, d), or None
        τ, their standard deviation, which is 0 in the other columns.
    row_covariance : ndarray of shape (d - 1, d - 1), or None
        For a model's given groups, the covariance of its scaled features, with outliers clipped.
    crossed_effects : ndarray of shape (chain, draw, L), or None
        With crossed groupings, the effect of each level: sorted, one grouping after another.
    crossed_scale : ndarray of shape (chain, draw, groupings), or None
        ω, the standard deviation of each grouping's effects.
    """

    assignments: NDArray[np.int32]
    piece_weights: Singles
    concentration: Doubles
    base_mean: Singles
    base_scale: Singles
    log_likelihood: Doubles | None
    group_sizes: NDArray[np.int64]
    move_counts: tuple[MoveCount, ...] = ()
    deviations: Singles | None = None
    deviation_scale: Singles | None = None
    row_covariance: Singles | None = None
    crossed_effects: Singles | None = None
    crossed_scale: Singles | None = None

    def __post_init__(self) -> None:
        check_array("assignments", self.assignments, np.int32, (None, None, None))
        require(self.assignments.size > 0, "a posterior has at least one draw and one group")
        require(self.assignments.min() >= 0, "pieces are numbered from 0")
        n_chains, n_draws, n_groups = self.assignments.shape
        require(self.n_pieces.max() <= n_groups, "a draw has no more pieces than groups")
        total = int(self.n_pieces.sum())
        check_array("piece_weights", self.piece_weights, np.float32, (total, None))
        d = self.piece_weights.shape[1]
        check_array("concentration", self.concentration, np.float64, (n_chains, n_draws))
        check_array("base_mean", self.base_mean, np.float32, (n_chains, n_draws, d))
        check_array("base_scale", self.base_scale, np.float32, (n_chains, n_draws, d))
        check_array("group_sizes", self.group_sizes, np.int64, (n_groups,))
        if self.log_likelihood is not None:
            check_array("log_likelihood", self.log_likelihood, np.float64, (n_chains, n_draws))
        require(self.concentration.min() > 0, "the concentration is above 0")
        require(d > 0 and self.base_scale.min() >= 0, "the base measure's scales are not negative")
        if self.row_covariance is not None:
            check_array("row_covariance", self.row_covariance, np.float32, (d - 1, d - 1))
        require((self.deviations is None) == (self.deviation_scale is None), "deviations have τ")
        if (scales := self.deviation_scale) is not None:
            check_array("deviation_scale", scales, np.float32, (n_chains, n_draws, d))
            shape = (n_chains, n_draws, n_groups, len(self._random))
            check_array("deviations", self.deviations, np.float32, shape)
            require(scales.min() >= 0, "the deviations' scales are not negative")
        if self.crossed_effects is not None or self.crossed_scale is not None:
            for name in ("crossed_effects", "crossed_scale"):
                check_array(name, getattr(self, name), np.float32, (n_chains, n_draws, None))
        require(self.group_sizes.min() >= 0, "group sizes are not negative")
        are_shares = all(made > 0 and 0 <= taken <= made for _, made, taken in self.move_counts)
        require(are_shares, "a move accepts some of its proposals, or none")
        for field in fields(self):
            if isinstance(array := getattr(self, field.name), np.ndarray):
                array.flags.writeable = False

    def __repr__(self) -> str:
        n_chains, n_draws, n_groups = self.assignments.shape
        return (
            f"Posterior(chains={n_chains}, draws={n_draws}, groups={n_groups}, "
            f"columns={self.piece_weights.shape[1]}, mean pieces={self.n_pieces.mean():.2f})"
        )

    @cached_property
    def n_pieces(self) -> NDArray[np.int64]:
        counts = self.assignments.max(axis=2).astype(np.int64) + 1
        counts.flags.writeable = False
        return counts

    @cached_property
    def _first_piece(self) -> NDArray[np.int64]:
        """The row of ``piece_weights`` at which each (chain, draw) starts."""
        return np.cumsum(self.n_pieces).reshape(self.n_pieces.shape) - self.n_pieces

    @cached_property
    def _random(self) -> Indices:
        """The columns that have deviations."""
        scales = self.deviation_scale
        return np.flatnonzero(() if scales is None else scales.any(axis=(0, 1)))

    def coclustering(self) -> Doubles:
        """Return the probability that two groups share a piece, shape (J, J)."""
        n_groups = self.assignments.shape[2]
        by_group = np.ascontiguousarray(self.assignments.reshape(-1, n_groups).T)
        shared = np.empty((n_groups, n_groups))
        for j, pieces in enumerate(by_group):
            shared[j, j:] = shared[j:, j] = np.count_nonzero(by_group[j:] == pieces, axis=1)
        return shared / by_group.shape[1]

    def group_weights(self) -> Doubles:
        """Return each group's weights, with any deviations, shape (chain, draw, J, d)."""
        return self._weights_of(slice(None))

    def to_arviz(self) -> Any:
        """Return the draws that do not depend on piece numbers, for ArviZ (the ``arviz`` extra)."""
        variables = arviz_traces(self) | {"weights": self.group_weights()}
        return inference_data({"posterior": variables}, {"weights": ["group", "column"]})

    def _weights_of(self, groups: slice | NDArray[np.integer]) -> Doubles:
        """Return ``group_weights()`` for some of the groups."""
        weights = self._drawn_weights(slice(None), groups).astype(np.float64, copy=False)
        return weights.reshape(*self.n_pieces.shape, *weights.shape[1:])

    def _drawn_weights(self, draws: slice | Indices, groups: slice | NDArray[np.integer]) -> Floats:
        """Return some groups' weights in some of the draws, counted chain after chain."""
        by_draw = self.n_pieces.size, len(self.group_sizes)
        pieces = self.assignments.reshape(by_draw)[:, groups][draws]
        weights = self.piece_weights.take(self._first_piece.reshape(-1, 1)[draws] + pieces, axis=0)
        if self.deviations is None:
            return weights
        exact = weights.astype(np.float64)
        deviations = self.deviations.reshape(*by_draw, -1)[:, groups][draws]
        for place, column in enumerate(self._random):
            exact[..., column] += deviations[..., place]
        return exact


def add_counts(counts: Iterable[MoveCount]) -> tuple[MoveCount, ...]:
    """Return one count for each move that has made a proposal, in order of name."""
    totals: dict[str, tuple[int, int]] = {}
    for name, made, taken in counts:
        made_before, taken_before = totals.get(name, (0, 0))
        totals[name] = made_before + made, taken_before + taken
    return tuple((name, *total) for name, total in sorted(totals.items()) if total[0])


def by_runs(posterior: Posterior) -> Iterator[tuple[slice, Doubles]]:
    """Yield runs of groups with their part of ``group_weights()``, which may be too large whole."""
    n_draws, d = posterior.n_pieces.size, posterior.piece_weights.shape[1]
    for groups in cut_rows(len(posterior.group_sizes), _CHUNK_VALUES // (d * max(d, n_draws))):
        yield groups, posterior._weights_of(groups)


def traces(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return each quantity by name, shaped (chain, draw)."""
    named = {
        "n_pieces": posterior.n_pieces,
        "log_likelihood": posterior.log_likelihood,
        "weight_norm": _weight_norm(posterior),
        "concentration": posterior.concentration,
    }
    return {name: trace for name, trace in named.items() if trace is not None}


def arviz_traces(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return ``traces`` for ArviZ, which keeps the name "log_likelihood" for values by row."""
    renamed = {"log_likelihood": "total_log_likelihood"}
    return {renamed.get(name, name): trace for name, trace in traces(posterior).items()}


def inference_data(
    groups: dict[str, dict[str, np.ndarray]],
    dims: dict[str, list[str]],
    coords: dict[str, Any] | None = None,
) -> Any:
    """Return ArviZ's container of these groups of variables."""
    arviz = import_extra("arviz", "arviz", "to_arviz")
    # Each major version accepts the other's call without complaint, and misreads it.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, dims=dims, coords=coords)
    return arviz.from_dict(groups, dims=dims, coords=coords)


def _weight_norm(posterior: Posterior) -> np.ndarray:
    """Return the mean length of the groups' weights, which is slow to mix on separable rows."""
    if posterior.deviations is not None:
        parts = (np.linalg.norm(weights, axis=3).sum(axis=2) for _, weights in by_runs(posterior))
        return np.sum(list(parts), axis=0) / len(posterior.group_sizes)
    norms = np.linalg.norm(posterior.piece_weights.astype(np.float64), axis=1)
    draws = posterior.assignments.reshape(posterior.n_pieces.size, -1)
    firsts = posterior._first_piece.ravel()
    runs = cut_rows(len(draws), _CHUNK_VALUES // draws.shape[1])
    totals = np.concatenate([norms[firsts[run, None] + draws[run]].sum(axis=1) for run in runs])
    return np.reshape(totals, posterior.n_pieces.shape) / draws.shape[1]


class DrawBuffer:
    """Arrays by (chain, draw), which each chain fills in order, and its pieces' weights."""

    def __init__(
        self,
        n_chains: int,
        n_draws: int,
        group_sizes: NDArray[np.int64],
        d: int,
        prior: Prior | None = None,
    ) -> None:
        shape, prior = (n_chains, n_draws), prior or Prior()
        self._shared = list(prior.shared)
        try:
            # Named as Sweeper.record's arguments are.
            self.by_draw: dict[str, NDArray[Any]] = {
                "assignments": np.zeros((*shape, len(group_sizes)), np.int32),
                "concentration": np.zeros(shape),
                "log_likelihood": np.full(shape, np.nan),
                "base_mean": np.zeros((*shape, d), np.float32),
                "base_scale": np.zeros((*shape, d), np.float32),
            }
            if prior.random:
                by_group = (*shape, len(group_sizes), len(prior.random))
                self.by_draw["deviations"] = np.zeros(by_group, np.float32)
                self.by_draw["deviation_scale"] = np.zeros((*shape, d), np.float32)
            if prior.crossed:
                self.by_draw["crossed_effects"] = np.zeros((*shape, sum(prior.crossed)), np.float32)
                self.by_draw["crossed_scale"] = np.zeros((*shape, len(prior.crossed)), np.float32)
        except (MemoryError, ValueError):
            raise Error(
                f"{n_chains:,} chains of {n_draws:,} draws of {len(group_sizes):,} groups do not "
                "fit in memory. Lower n_draws or n_chains."
            ) from None
        self.group_sizes = group_sizes
        self._weights = [[np.empty((0, d), np.float32)] for _ in range(n_chains)]
        self._move_counts: list[tuple[MoveCount, ...]] = [()] * n_chains
        self.counts = [0] * n_chains

    def room(self, chain: int, most: int) -> dict[str, NDArray[Any]]:
        """Return the arrays for a chain's next draws, to fill before ``keep``."""
        first = self.counts[chain]
        return {name: array[chain, first : first + most] for name, array in self.by_draw.items()}

    def keep(self, chain: int, n_draws: int, weights: Floats) -> None:
        """Count the draws just written to ``room``, and copy their pieces' weights."""
        self._weights[chain].append(weights.astype(np.float32))
        self.counts[chain] += n_draws

    def halve(self, chain: int) -> None:
        """Keep only the second, the fourth and so on of a chain's draws."""
        arrays, count = self.of_chain(chain), self.counts[chain]
        is_kept = (np.arange(count) % 2 == 1).repeat(arrays["assignments"].max(axis=1) + 1)
        halved = {name: arrays[name][1::2].copy() for name in self.by_draw}
        self.restore(chain, arrays | halved | {"piece_weights": arrays["piece_weights"][is_kept]})

    def count_moves(self, chain: int, counts: Iterable[MoveCount]) -> None:
        """Add to what a chain's moves have proposed and accepted."""
        self._move_counts[chain] = add_counts([*self._move_counts[chain], *counts])

    def of_chain(self, chain: int, n_draws: int | None = None) -> dict[str, NDArray[Any]]:
        """Return a chain's first draws; by default, all that it has."""
        count = self.counts[chain] if n_draws is None else n_draws
        arrays = {name: array[chain, :count] for name, array in self.by_draw.items()}
        n_pieces = int(arrays["assignments"].max(axis=1).sum(dtype=np.int64)) + count
        for name, *totals in self._move_counts[chain]:
            arrays[_COUNT_KEY + name] = np.array(totals, np.int64)
        return {**arrays, "piece_weights": np.concatenate(self._weights[chain])[:n_pieces]}

    def restore(self, chain: int, arrays: dict[str, NDArray[Any]]) -> None:
        """Give a chain what ``of_chain`` returned, in place of any draws that it has."""
        self._weights[chain], self._move_counts[chain] = self._weights[chain][:1], ()
        self.counts[chain] = 0
        count = len(arrays["assignments"])
        for name, room in self.room(chain, count).items():
            room[...] = arrays[name]
        self.keep(chain, count, arrays["piece_weights"])
        for key in filter(lambda key: key.startswith(_COUNT_KEY), arrays):
            made, taken = map(int, arrays[key])
            self.count_moves(chain, [(key.removeprefix(_COUNT_KEY), made, taken)])

    def posterior(self, *, copy: bool = False) -> Posterior:
        """Return the most draws that chains of one length can hold: all, unless cut short.

        Without ``copy``, the buffer is of no further use.
        """
        longest_first = sorted(self.counts, reverse=True)
        _, n_draws = max((rank * count, count) for rank, count in enumerate(longest_first, 1))
        chains = [chain for chain, count in enumerate(self.counts) if count >= n_draws]
        kept = chains if len(chains) < len(self.counts) else slice(None)
        arrays = {
            name: (np.array if copy else np.asarray)(array[kept, :n_draws], order="C")
            for name, array in self.by_draw.items()
        }
        log_likelihood = arrays.pop("log_likelihood")
        weights = np.concatenate([self.of_chain(c, n_draws)["piece_weights"] for c in chains])
        if self._shared:  # the chain has a scale there that is too narrow to matter
            n_pieces = arrays["assignments"].max(axis=2).ravel() + 1
            means = arrays["base_mean"].reshape(len(n_pieces), -1)[:, self._shared]
            weights[:, self._shared] = means.repeat(n_pieces, axis=0)
            arrays["base_scale"][..., self._shared] = 0
        return Posterior(
            **arrays,
            piece_weights=weights,
            log_likelihood=None if np.isnan(log_likelihood).any() else log_likelihood,
            group_sizes=self.group_sizes.copy(),
            move_counts=add_counts(count for chain in chains for count in self._move_counts[chain]),
        )
