"""The diagnostics of a whole fit, and two verdicts on them.

Chains have *converged* if they meet the usual limits, and then their draws can be quoted. Far less
is needed to predict, so a fit warns only if its *predictions are in doubt*.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from dpplc.array_types import Doubles
from dpplc.errors import ConvergenceWarning, warn
from dpplc.features.table import quoted
from dpplc.pickling import pickled_by_name
from dpplc.sampling.posterior import MoveCount, Posterior, add_counts, traces
from dpplc.sampling.rhat_ess import ess_bulk, ess_tail, relative_gap, rhat

# The limits that Vehtari and others (2021) recommend.
_CONVERGED_RHAT = 1.01
CONVERGED_ESS = 400
# Chance alone lifts the R-hat of short chains, so the warning's limit falls to this as they grow.
_RHAT_LIMIT = 1.25
_SHORT_CHAIN_ALLOWANCE = 10.0
_MIN_JUDGED_DRAWS, _MIN_HALVED_DRAWS = 12, 4  # of the parses of a class together, and of each
# Predictions follow these quantities. In a parse's one chain, only a large drift disturbs them.
_PREDICTIVE = ("log_likelihood", "weight_norm")
_HARMLESS_GAP = 0.25


@pickled_by_name
@dataclass(frozen=True, kw_only=True)
class TraceCheck:
    """The statistics of one quantity in the chains of one parse and class."""

    label: Any
    parse: int
    quantity: str
    n_chains: int
    n_draws: int
    mean: float
    gap: float
    rhat: float
    ess_bulk: float
    ess_tail: float


@pickled_by_name
@dataclass(frozen=True, repr=False)
class Diagnostics:
    """How well a model's chains have mixed. Print it for a table.

    Attributes
    ----------
    checks : tuple of TraceCheck
        One for each class, parse and quantity, with the fields ``label``, ``parse``,
        ``quantity``, ``n_chains``, ``n_draws``, ``mean``, ``gap``, ``rhat``, ``ess_bulk``
        and ``ess_tail``. ``pandas.DataFrame(diagnostics.checks)`` makes a table of them.
        Given groups add ``effect[name]`` and ``spread[name]`` for each feature.
    move_counts : tuple of (str, int, int)
        As in `Posterior`, summed over the classes and parses.
    """

    checks: tuple[TraceCheck, ...]
    move_counts: tuple[MoveCount, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.01, and every bulk and tail ESS at least 400.

        With given groups this speaks of the effects. Printing names whatever else falls short.
        """
        return all(map(_meets_limits, self._decisive))

    @property
    def _decisive(self) -> Sequence[TraceCheck]:
        return [check for check in self.checks if _kind(check) == "effect"] or self.checks

    @property
    def predictions_in_doubt(self) -> bool:
        """Whether the chains are so far from converged that `fit` warns."""
        return bool(_fault(self.checks))

    @property
    def acceptance(self) -> dict[str, float]:
        """The share of its proposals that each move accepted after warm-up."""
        return {name: taken / made for name, made, taken in self.move_counts}

    def __repr__(self) -> str:
        lines = [f"{'':<16}{'R-hat':>7}{'worst':>7}{'bulk ESS':>10}{'tail ESS':>10}"]
        kinds = list(map(_kind, self.checks))
        for quantity in dict.fromkeys(kinds):
            own = [c for c, kind in zip(self.checks, kinds, strict=True) if kind == quantity]
            values = np.array([[c.rhat, c.ess_bulk, c.ess_tail] for c in own])
            median, bulk, tail = np.median(values, axis=0)
            worst = values[:, 0].max()
            lines.append(f"{quantity:<16}{median:>7.2f}{worst:>7.2f}{bulk:>10.0f}{tail:>10.0f}")
        if any(check.parse or check.label != self.checks[0].label for check in self.checks):
            lines.append("Medians over the parses and classes, each judged by itself.")
        if "effect" in kinds:
            lines.append("The effects and their spread are medians over the features.")
        if rates := [f"{name} {rate:.0%}" for name, rate in self.acceptance.items()]:
            lines.append("Proposals accepted: " + ", ".join(rates))
        return "\n".join([*lines, self._verdict()])

    def _verdict(self) -> str:
        limits = f"every R-hat is at most {_CONVERGED_RHAT}, and every ESS at least {CONVERGED_ESS}"
        short = dict.fromkeys(_kind(check) for check in self.checks if not _meets_limits(check))
        if not short:
            return f"Converged: {limits}."
        if self.converged:
            return (
                f"Converged in the effects: {limits}.\nRaise n_draws to quote {', '.join(short)}."
            )
        if fault := _fault(self.checks):
            return fault
        worst = np.ceil(1000 * np.nanmax([check.rhat for check in self._decisive])) / 1000
        least = np.nanmin([[check.ess_bulk, check.ess_tail] for check in self._decisive])
        return (
            f"Not converged: the worst R-hat is {worst:.3f} and the least ESS {int(least)}, "
            f"against limits of {_CONVERGED_RHAT} and {CONVERGED_ESS}.\n"
            "Good enough to predict. To quote the draws themselves, raise n_warmup and n_draws."
        )


def _kind(check: TraceCheck) -> str:
    return check.quantity.partition("[")[0]


def _meets_limits(check: TraceCheck) -> bool:
    return check.rhat <= _CONVERGED_RHAT and min(check.ess_bulk, check.ess_tail) >= CONVERGED_ESS


def diagnose(
    posteriors: Iterable[tuple[Any, int, Posterior]],
    effects: Mapping[Any, Mapping[str, Doubles]] | None = None,
) -> Diagnostics:
    """Check each posterior, given with its class and the number of its parse.

    ``effects`` has more traces of each class's first posterior.
    """
    posteriors = list(posteriors)

    def traces_of(label: Any, parse: int, posterior: Posterior) -> dict[str, Doubles]:
        return traces(posterior) | dict(effects[label] if effects and not parse else {})

    return Diagnostics(
        tuple(
            TraceCheck(
                label=label,
                parse=parse,
                quantity=quantity,
                n_chains=trace.shape[0],
                n_draws=trace.shape[1],
                mean=float(trace.mean()),
                gap=relative_gap(trace),
                rhat=rhat(trace),
                ess_bulk=ess_bulk(trace),
                ess_tail=ess_tail(trace),
            )
            for label, parse, posterior in posteriors
            for quantity, trace in traces_of(label, parse, posterior).items()
        ),
        add_counts(count for *_, posterior in posteriors for count in posterior.move_counts),
    )


def are_quotable(draws: Doubles) -> bool:
    """Whether each quantity of draws by (chain, draw, quantity) meets the usual limits."""
    return all(
        rhat(trace) <= _CONVERGED_RHAT
        and ess_bulk(trace) >= CONVERGED_ESS
        and ess_tail(trace) >= CONVERGED_ESS
        for trace in _slowest_first(draws)
    )


def _slowest_first(draws: Doubles) -> Doubles:
    """Return traces by (quantity, chain, draw), with those most likely to fail a check first."""
    traces, half = np.ascontiguousarray(np.moveaxis(draws, 2, 0)), draws.shape[1] // 2
    if not half:
        return traces
    means = traces[:, :, : 2 * half].reshape(len(traces), -1, half).mean(axis=2)
    return traces[np.argsort(-means.var(axis=1) / (traces.var(axis=(1, 2)) + 1e-300))]


def worst_figures(quantities: Sequence[Doubles]) -> tuple[float, float]:
    """Return the largest R-hat, rounded up, and the least ESS of draws by (chain, draw)."""
    worst = np.ceil(1000 * np.max([rhat(trace) for trace in quantities])) / 1000
    return worst, np.min([(ess_bulk(trace), ess_tail(trace)) for trace in quantities])


def is_plainly_settled(parses: Sequence[Posterior]) -> bool:
    """Whether no warning can be due for a class. The full statistics are a third of a small fit."""
    can_judge = _can_judge([posterior.concentration.shape[1] for posterior in parses])
    one_past_half = islice(filter(_has_not_drifted, parses), len(parses) // 2, None)
    return can_judge and next(one_past_half, None) is not None


def _can_judge(draws_by_parse: Sequence[int]) -> bool:
    return sum(count for count in draws_by_parse if count >= _MIN_HALVED_DRAWS) >= _MIN_JUDGED_DRAWS


def _has_not_drifted(posterior: Posterior) -> bool:
    n_chains, n_draws = posterior.concentration.shape
    if n_chains > 1 or n_draws < _MIN_HALVED_DRAWS:
        return False
    named, limit = traces(posterior), _RHAT_LIMIT + _SHORT_CHAIN_ALLOWANCE / n_draws
    own = (named[name] for name in _PREDICTIVE if name in named)
    return all(relative_gap(trace) < _HARMLESS_GAP or rhat(trace) <= limit for trace in own)


def warn_unless_converged(diagnostics: Diagnostics) -> None:
    """Warn once, of the worst fault, if the predictions are in doubt."""
    if fault := _fault(diagnostics.checks):
        warn(ConvergenceWarning(fault))


def _fault(checks: tuple[TraceCheck, ...]) -> str:
    """Describe the worst failure and its cure; return "" if there is none."""
    if not _can_judge(list({check.parse: check.n_draws for check in checks}.values())):
        return f"Chains of under {_MIN_JUDGED_DRAWS} draws are too short to judge. Raise n_draws."
    failures = _widespread_failures(checks)
    if not failures:
        return ""
    worst = max(failures, key=lambda check: check.rhat)
    which = f" for class {quoted(worst.label)}" if len({c.label for c in checks}) > 1 else ""
    return (
        "The chains have not converged, and predictions are in doubt: the R-hat of "
        f"{worst.quantity}{which} is {worst.rhat:.2f}, from {worst.n_draws:,} draws a chain. "
        'Raise n_warmup and n_draws, keep sampler="auto", and see model.diagnostics().'
    )


def _widespread_failures(checks: tuple[TraceCheck, ...]) -> list[TraceCheck]:
    """Return the failures that at least half the parses share. A model averages away the others."""
    n_parses = Counter((check.label, check.quantity) for check in checks)
    has_likelihood = any(check.quantity == "log_likelihood" for check in checks)
    failed = [c for c in checks if _unsettled(c) and not _harmless(c, has_likelihood)]
    n_failed = Counter((check.label, check.quantity) for check in failed)
    return [c for c in failed if 2 * n_failed[c.label, c.quantity] >= n_parses[c.label, c.quantity]]


def _unsettled(check: TraceCheck) -> bool:
    return check.rhat > _RHAT_LIMIT + _SHORT_CHAIN_ALLOWANCE / (check.n_chains * check.n_draws)


def _harmless(check: TraceCheck, has_likelihood: bool) -> bool:
    """Chains that differ in K predict alike if they fit alike. Not every sampler can tell that."""
    if check.quantity in _PREDICTIVE:
        return check.n_chains == 1 and check.gap < _HARMLESS_GAP
    return check.n_chains == 1 or has_likelihood
