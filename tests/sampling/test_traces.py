import numpy as np
import pytest

import dpplc
from dpplc.sampling.posterior import traces
from dpplc.sampling.rhat_ess import rhat
from tests.support.sites import TWO_KINDS


@pytest.fixture(scope="module", params=["auto", "paper"])
def posterior(request):
    rows = TWO_KINDS.sample(10, np.random.default_rng(0))
    return dpplc.sample_posterior(
        *rows, sampler=request.param, n_warmup=10, n_draws=50, n_chains=2, random_state=0
    )


def test_weight_norm_is_the_mean_over_groups(posterior):
    expected = np.linalg.norm(posterior.group_weights(), axis=-1).mean(axis=-1)
    assert traces(posterior)["weight_norm"] == pytest.approx(expected)


def test_arviz_reads_chains_draws_and_groups(posterior):
    arviz = pytest.importorskip("arviz")
    data = posterior.to_arviz()
    assert dict(data.posterior.sizes) == {"chain": 2, "draw": 50, "group": 12, "column": 2}
    assert np.array_equal(data.posterior["n_pieces"], posterior.n_pieces)
    theirs = arviz.rhat(data, var_names=["weight_norm"])["weight_norm"]
    assert float(theirs) == pytest.approx(rhat(traces(posterior)["weight_norm"]))
