import numpy as np
import pytest
from scipy import stats

from dpplc._core.kernels import streams


def draw(law, n=200_000, key=0, **options):
    out = np.empty(n)
    streams.fill(out, law, key, **options)
    return out


@pytest.mark.parametrize(
    ("law", "shape", "distribution"),
    [
        ("uniform", 1, stats.uniform()),
        ("normal", 1, stats.norm()),
        *(("gamma", shape, stats.gamma(shape)) for shape in (0.3, 1, 2.5, 5e5)),
    ],
)
def test_distributions(law, shape, distribution):
    assert stats.kstest(draw(law, shape=shape), distribution.cdf).pvalue > 1e-4


def test_neighbouring_streams_start_independently():
    firsts = np.array([[draw("uniform", 1, k, index=i)[0] for i in range(100)] for k in range(100)])
    assert len(np.unique(firsts)) == firsts.size
    assert stats.kstest(firsts.ravel(), "uniform").pvalue > 1e-4
    for a, b in ((firsts[1:], firsts[:-1]), (firsts[:, 1:], firsts[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.045
