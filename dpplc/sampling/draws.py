"""Room for the draws of a call's chains, from which its Posterior is made."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error
from dpplc.posterior import Posterior


class Draws:
    """Arrays by (chain, draw), which each chain fills in order, and its pieces' weights."""

    def __init__(self, n_chains: int, n_draws: int, group_sizes: NDArray[np.int64], d: int) -> None:
        shape = (n_chains, n_draws)
        try:
            # In the order of Sweeper.record's arguments.
            self.by_draw: dict[str, NDArray[Any]] = {
                "assignments": np.zeros((*shape, len(group_sizes)), np.int32),
                "concentration": np.zeros(shape),
                "log_likelihood": np.full(shape, np.nan),
                "base_mean": np.zeros((*shape, d), np.float32),
                "base_scale": np.zeros((*shape, d), np.float32),
            }
        except (MemoryError, ValueError):
            raise Error(
                f"{n_chains:,} chains of {n_draws:,} draws of {len(group_sizes):,} groups do not "
                "fit in memory. Lower n_draws or n_chains."
            ) from None
        self._group_sizes = group_sizes
        self._weights = [[np.empty((0, d), np.float32)] for _ in range(n_chains)]
        self.counts = [0] * n_chains

    def room(self, chain: int, most: int) -> list[NDArray[Any]]:
        """Return the arrays for a chain's next draws, to fill before ``keep``."""
        first = self.counts[chain]
        return [array[chain, first : first + most] for array in self.by_draw.values()]

    def keep(self, chain: int, n_draws: int, weights: NDArray[np.floating]) -> None:
        """Count the draws just written to ``room``, and copy their pieces' weights."""
        self._weights[chain].append(weights.astype(np.float32))
        self.counts[chain] += n_draws

    def of_chain(self, chain: int, n_draws: int | None = None) -> dict[str, NDArray[Any]]:
        """Return a chain's first draws; by default, all that it has."""
        count = self.counts[chain] if n_draws is None else n_draws
        arrays = {name: array[chain, :count] for name, array in self.by_draw.items()}
        n_pieces = int(arrays["assignments"].max(axis=1).sum(dtype=np.int64)) + count
        return {**arrays, "piece_weights": np.concatenate(self._weights[chain])[:n_pieces]}

    def restore(self, chain: int, arrays: dict[str, NDArray[Any]]) -> None:
        """Give an empty chain what ``of_chain`` returned."""
        count = len(arrays["assignments"])
        for name, room in zip(self.by_draw, self.room(chain, count), strict=True):
            room[...] = arrays[name]
        self.keep(chain, count, arrays["piece_weights"])

    def posterior(self) -> Posterior:
        """Return the most draws that chains of one length can hold: all, unless cut short."""
        longest_first = sorted(self.counts, reverse=True)
        _, n_draws = max((rank * count, count) for rank, count in enumerate(longest_first, 1))
        chains = [chain for chain, count in enumerate(self.counts) if count >= n_draws]
        kept = chains if len(chains) < len(self.counts) else slice(None)
        arrays = {
            name: np.ascontiguousarray(array[kept, :n_draws])
            for name, array in self.by_draw.items()
        }
        log_likelihood = arrays.pop("log_likelihood")
        weights = [self.of_chain(chain, n_draws)["piece_weights"] for chain in chains]
        return Posterior(
            **arrays,
            piece_weights=np.concatenate(weights),
            log_likelihood=None if np.isnan(log_likelihood).any() else log_likelihood,
            group_sizes=self._group_sizes.copy(),
        )
