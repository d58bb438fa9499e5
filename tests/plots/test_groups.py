import matplotlib.pyplot as plt
import numpy as np
import pytest

import dpplc
from dpplc import plots
from tests.support.sites import study

MARKUP = r"$\nope{$"


@pytest.fixture(autouse=True)
def _close():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    table, _ = study(80, 20)
    table[MARKUP], table["site"] = table.pop("dose"), np.char.add(MARKUP, table["site"])
    options = {"n_warmup": 30, "n_draws": 40, "n_chains": 1, "random_state": 0}
    return dpplc.fit(table, "cured", group_column="site", random_intercept=True, **options)


@pytest.mark.parametrize("feature", [None, "(intercept)"])
def test_the_forest_has_each_named_groups_coefficient_at_its_name(model, feature):
    ax, own = plots.forest(model, feature), model.group_effects()
    ax.figure.canvas.draw()
    means = own.mean[:, 1] if feature is None else own.intercept
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    dots = [dot for line in ax.lines if line.get_marker() == "s" for dot in line.get_xydata()]
    assert len(dots) == 60
    assert all(x == means[model.group_ids.index(names[int(height)])] for x, height in dots)
    assert {means.min(), means.max()} <= {x for x, _ in dots}
    assert ax.get_title("left").startswith(feature or MARKUP)


def test_an_unknown_feature_is_refused(model):
    with pytest.raises(dpplc.Error, match=r"one of the model's features.* 'age'"):
        plots.forest(model, "ages")


def test_many_groups_are_named_in_the_coclustering_in_the_order_of_their_pieces(model):
    names = [tick.get_text() for tick in plots.coclustering(model).get_yticklabels()]
    pieces = [model.group_effects().piece[model.group_ids.index(name)] for name in names]
    assert len(names) == 40
    assert pieces == sorted(pieces)
