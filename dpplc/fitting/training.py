"""What a fitting method may ask of the training rows, wherever they are kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from dpplc.posterior import Posterior
    from dpplc.sampling.chains import ChainPlan

Item = TypeVar("Item")
Result = TypeVar("Result")

# Sends scaled rows to groups. It may be pickled, and is called on a block of rows at a time.
Route: TypeAlias = Callable[[NDArray[np.float32]], NDArray[np.int32]]


@dataclass(frozen=True)
class Block:
    """Some rows: scaled features with no intercept, class codes, and given groups if any."""

    X: NDArray[np.float32]
    codes: NDArray[np.int32]
    groups: NDArray[np.int32] | None


class Training(Protocol):
    """The training rows, and the means to draw posteriors from them."""

    n_rows: int
    n_features: int
    class_counts: NDArray[np.int64]
    n_given_groups: int  # 0 when no groups were given
    n_threads: int

    def sample(self, max_rows: int) -> Block:
        """Return all rows, or a fixed random subset that holds every class. Never write to it."""

    def count(self, route: Route | None, n_groups: int) -> NDArray[np.int64]:
        """Count all rows by group and class; no route means the given groups."""

    def posterior(
        self,
        route: Route | None,
        n_groups: int,
        positive_class: int,
        plan: "ChainPlan",
        seed: Any,
        name: str,
        n_chains: int = 1,
    ) -> "Posterior":
        """Draw from the posterior of one class against the rest, given all rows.

        The intercept is the last weight. ``name`` must be unique within the fit, since a
        checkpoint files the chains under it. After Ctrl-C this returns the draws made so far,
        and raises KeyboardInterrupt if there are none.
        """

    def map(
        self, job: Callable[[Item], Result], items: Iterable[Item], *, partial: bool = False
    ) -> list[Result]:
        """Run jobs, side by side if the rows are few, and return their results in order.

        With ``partial``, Ctrl-C leaves out the jobs that it cut short, unless that is all of them.
        """
