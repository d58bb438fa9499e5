"""The diagnostics of a whole fit, and the verdict on them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.errors import ConvergenceWarning, warn
from dpplc.features.table import quoted
from dpplc.sampling.posterior import Posterior, traces
from dpplc.sampling.rhat_ess import ess_bulk, ess_tail, relative_gap, rhat

# Chance alone lifts the R-hat of short chains, so the limit falls to this as they lengthen.
_RHAT_LIMIT = 1.25
_SHORT_CHAIN_ALLOWANCE = 10.0
_MIN_JUDGED_DRAWS = 12
_CLEAN_RHAT = 1.1
# A parse's one chain serves predictions, which only a large drift in these quantities disturbs.
_PREDICTIVE = ("log_likelihood", "weight_norm")
_HARMLESS_GAP = 0.25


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


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """How well a model's chains have mixed. Print it for a table.

    Attributes
    ----------
    checks : tuple of TraceCheck
        One for each class, parse and quantity, with the fields ``label``, ``parse``,
        ``quantity``, ``n_chains``, ``n_draws``, ``mean``, ``gap``, ``rhat``, ``ess_bulk``
        and ``ess_tail``. ``pandas.DataFrame(diagnostics.checks)`` makes a table of them.
    """

    checks: tuple[TraceCheck, ...]

    @property
    def converged(self) -> bool:
        """Whether the chains agree well enough to be used."""
        return not _fault(self.checks)

    def __repr__(self) -> str:
        lines = [f"{'':<16}{'R-hat':>7}{'worst':>7}{'bulk ESS':>10}{'tail ESS':>10}"]
        for quantity in dict.fromkeys(check.quantity for check in self.checks):
            own = [check for check in self.checks if check.quantity == quantity]
            values = np.array([[c.rhat, c.ess_bulk, c.ess_tail] for c in own])
            median, bulk, tail = np.median(values, axis=0)
            worst = values[:, 0].max()
            lines.append(f"{quantity:<16}{median:>7.2f}{worst:>7.2f}{bulk:>10.0f}{tail:>10.0f}")
        if any(check.parse or check.label != self.checks[0].label for check in self.checks):
            lines.append("Medians over the parses and classes, each judged by itself.")
        return "\n".join([*lines, _fault(self.checks) or _assurance(self.checks)])


def diagnose(posteriors: Iterable[tuple[Any, int, Posterior]]) -> Diagnostics:
    """Check each posterior, given with its class and the number of its parse."""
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
            for quantity, trace in traces(posterior).items()
        )
    )


def is_plainly_settled(posterior: Posterior) -> bool:
    """Whether none of its checks can fail. The full statistics would be a third of a small fit."""
    n_chains, n_draws = posterior.concentration.shape
    if n_chains > 1 or n_draws < _MIN_JUDGED_DRAWS:
        return False
    named = traces(posterior)
    return all(relative_gap(named[name]) < _HARMLESS_GAP for name in _PREDICTIVE if name in named)


def warn_unless_converged(diagnostics: Diagnostics) -> None:
    """Warn once, of the worst fault."""
    if fault := _fault(diagnostics.checks):
        warn(ConvergenceWarning(fault))


def _fault(checks: tuple[TraceCheck, ...]) -> str:
    """Describe the worst failure and its cure; return "" if there is none."""
    if all(check.n_draws < _MIN_JUDGED_DRAWS for check in checks):
        return f"Chains of under {_MIN_JUDGED_DRAWS} draws are too short to judge. Raise n_draws."
    failures = _widespread(checks, lambda check: _unsettled(check) and not _harmless(check))
    if not failures:
        return ""
    worst = max(failures, key=lambda check: check.rhat)
    which = f" for class {quoted(worst.label)}" if len({c.label for c in checks}) > 1 else ""
    return (
        f"The chains have not converged: the R-hat of {worst.quantity}{which} is "
        f"{worst.rhat:.2f}, from {worst.n_draws:,} draws a chain. Pieces and intervals may "
        'mislead. Raise n_warmup and n_draws, keep sampler="auto", and see model.diagnostics().'
    )


def _assurance(checks: tuple[TraceCheck, ...]) -> str:
    if _widespread(checks, lambda check: check.rhat > _CLEAN_RHAT):
        return "Good enough to predict. To study the draws themselves, raise n_warmup and n_draws."
    return "No sign of poor convergence."


def _widespread(
    checks: tuple[TraceCheck, ...], fails: Callable[[TraceCheck], bool]
) -> list[TraceCheck]:
    """Return the failures that at least half the parses share. A model averages away the others."""
    n_parses = Counter((check.label, check.quantity) for check in checks)
    failed = list(filter(fails, checks))
    n_failed = Counter((check.label, check.quantity) for check in failed)
    return [c for c in failed if 2 * n_failed[c.label, c.quantity] >= n_parses[c.label, c.quantity]]


def _unsettled(check: TraceCheck) -> bool:
    return check.rhat > _RHAT_LIMIT + _SHORT_CHAIN_ALLOWANCE / (check.n_chains * check.n_draws)


def _harmless(check: TraceCheck) -> bool:
    return check.n_chains == 1 and (check.quantity not in _PREDICTIVE or check.gap < _HARMLESS_GAP)
