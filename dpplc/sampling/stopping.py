"""When the chains of given groups have run for long enough."""

import numpy as np

from dpplc.array_types import Doubles
from dpplc.sampling.averages import over_groups
from dpplc.sampling.diagnostics import CONVERGED_ESS, are_quotable
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import Posterior, traces
from dpplc.sampling.rhat_ess import ess_bulk, rhat

_SETTLED_RHAT = 1.05
_CLEAR_GAIN = 2.0  # in standard deviations
# After this share of the cap, chains are given up if their pace would leave them far short at it.
_TRIAL_SHARE, _FAR_SHORT = 1 / 16, 0.5


def gains(posterior: Posterior) -> Doubles:
    """Return the draws of the offsets' gain, where they are also the last, shared column."""
    return 1 + posterior.base_mean[:, :, -2].astype(np.float64)


def has_clear_gain(posterior: Posterior) -> bool:
    draws = gains(posterior)
    return bool(draws.mean() > _CLEAR_GAIN * draws.std())


def may_stop(posterior: Posterior, plan: ChainPlan, n_sweeps: int) -> bool:
    """Whether to stop after so many sweeps past warm-up.

    Random slopes and pieces tell of the same spread, and a chain passes between them slowly while
    the effects stay put. So they wait for the other quantities too. One chain's visit to many
    pieces also hides the pace for a while, so they are never given up.
    """
    assert plan.contrasts is not None
    if plan.needs_gain and not has_clear_gain(posterior):
        return True
    effects, spreads = over_groups(posterior, plan.contrasts)
    has_slopes = not set(plan.prior.random) <= {len(plan.contrasts) - 1}
    if not are_quotable(effects):
        share = 0 if has_slopes else n_sweeps / plan.stops[-1]
        sizes = map(ess_bulk, np.moveaxis(effects, 2, 0))
        return share >= _TRIAL_SHARE and min(sizes) < _FAR_SHORT * CONVERGED_ESS * share
    if not has_slopes:
        return True
    others = *np.moveaxis(spreads, 2, 0), *traces(posterior).values()
    return all(rhat(trace) <= _SETTLED_RHAT for trace in others)
