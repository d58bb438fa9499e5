"""Shares blocks among workers, since the slowest worker sets the pace of every row pass."""

from collections.abc import Collection, Mapping, Sequence


def place_blocks(
    sizes: Sequence[int], holders: Sequence[Collection[str]], threads: Mapping[str, int]
) -> list[str]:
    """Return a worker for each block: one that holds it, unless that has its share of rows."""
    fair_load = sum(sizes) / sum(threads.values())
    rows = dict.fromkeys(sorted(threads), 0)
    largest_first = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    homes: dict[int, str] = {}

    def settle(index: int, candidates: list[str]) -> None:
        homes[index] = min(candidates, key=lambda w: (rows[w] + sizes[index]) / threads[w])
        rows[homes[index]] += sizes[index]

    for index in largest_first:
        live = [worker for worker in holders[index] if worker in rows]
        if roomy := [w for w in live if (rows[w] + sizes[index] / 2) / threads[w] <= fair_load]:
            settle(index, roomy)
    for index in largest_first:
        if index not in homes:
            settle(index, list(rows))
    return [homes[index] for index in range(len(sizes))]
