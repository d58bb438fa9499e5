from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import dpplc
from dpplc import plots
from tests.support.credit import applicants, credit_model
from tests.support.shapes import plant
from tests.support.sites import TWO_KINDS
from tests.support.terms import table, terms_example

RNG = np.random.default_rng(0)
WEDGE = plant("wedge", RNG)
X, y = WEDGE.sample(1500, RNG)
# Read as mathematics, each of these would raise.
MARKUP = r"$\nope{$", r"_$a^$", r"$\frac$"


@pytest.fixture(autouse=True)
def ax():
    plt.switch_backend("agg")
    yield plt.subplots()[1]
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return dpplc.fit(X, y, n_parses=2, random_state=0)


@pytest.fixture(scope="module")
def grouped():
    rows, labels, groups = TWO_KINDS.sample(60, np.random.default_rng(0))
    return dpplc.fit(rows, labels, group_ids=groups, random_state=0)


@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"overview", "curves", "forest"}))
def test_each_draws_on_the_axes_it_is_given(model, ax, name):
    rows = (X, y) if name in ("boundary", "uncertainty", "calibration") else ()
    rows = {"curve": ("x0",), "reasons": (X,)}.get(name, rows)
    figures = plt.get_fignums()
    assert getattr(plots, name)(model, *rows, ax=ax) is ax
    assert ax.has_data()
    assert plt.get_fignums() == figures


def test_a_curve_is_drawn_with_its_band_and_a_category_level_by_level():
    card = credit_model("scorecard")
    number, category = plots.curves(card, ["age", "job"], label="late").axes
    np.testing.assert_array_equal(
        number.lines[1].get_ydata(), card.curve("age", label="late").effect
    )
    assert (
        number.collections[0].get_paths()[0].vertices[:, 1].max()
        == card.curve("age", label="late").upper.max()
    )
    assert category.get_yticklabels()[0].get_text() == "cook"


def test_the_reasons_drawn_are_one_rows_contributions(ax):
    card, rows = credit_model("scorecard"), applicants()[0]
    bars = plots.reasons(card, rows, 7, ax=ax).patches
    expected = sorted(card.explain(rows).contributions[7], key=abs, reverse=True)
    np.testing.assert_allclose([bar.get_width() for bar in bars], expected)
    assert f"job = {rows['job'][7]}" in [tick.get_text() for tick in ax.get_yticklabels()]


def test_calibration_fills_the_picture_at_a_low_event_rate(ax):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1))
    rare = 0.3 * x[:, 0] + rng.normal(size=4000) > 1.72
    plots.calibration(dpplc.fit(x, rare, n_parses=1, random_state=0), x, rare, ax=ax)
    assert len(ax.lines[1].get_xdata()) == 10
    assert max(ax.get_xlim()[1], ax.get_ylim()[1]) < 0.25


@pytest.mark.parametrize("label", [True, False])
def test_calibration_spreads_its_bins_at_a_rate_of_one_percent(ax, label):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 1))
    rare = x[:, 0] + rng.normal(size=8000) > 3.3
    plots.calibration(dpplc.fit(x, rare, n_parses=1, random_state=0), x, rare, label=label, ax=ax)
    across = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[1].get_xydata())[:, 0]
    assert np.all((across > 0) & (across < 1))
    assert np.diff(across).min() > 0.015  # on even axes, the closest are 0.002 apart


def test_a_map_shows_a_rare_class_that_is_never_predicted(ax):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3000, 2))
    rare = x[:, 0] / 2 + rng.normal(size=3000) > 2.2
    plots.boundary(dpplc.fit(x, rare, n_parses=1, random_state=0), x, rare, ax=ax)
    assert len({text.get_text() for text in ax.texts if text.get_text().startswith("true: ")}) > 2
    on_top = ax.collections[-1].get_offsets()[-rare.sum() :]
    assert np.allclose(np.sort(on_top[:, 0]), np.sort(x[rare, 0]), atol=1e-5)


def test_the_pieces_drawn_lie_on_the_true_boundary(model, ax):
    plots.boundary(model, X, y, ax=ax)
    lines = [c for c in ax.collections if list(getattr(c, "levels", ())) == [0]]
    points = np.vstack([path.vertices for line in lines for path in line.get_paths()])
    assert len(lines) == 2
    assert np.abs((points @ WEDGE.normals.T + WEDGE.offsets).min(axis=1)).max() < 0.2


def test_uncertainty_is_the_width_of_the_interval(model, ax):
    image = plots.uncertainty(model, X, level=0.8, ax=ax).images[0]
    widths, (left, right, bottom, top) = image.get_array(), image.get_extent()
    row, column = np.unravel_index(widths.argmax(), widths.shape)
    point = (
        np.linspace(left, right, len(widths))[column],
        np.linspace(bottom, top, len(widths))[row],
    )
    lower, upper = model.predict_interval([point], 0.8)
    assert widths.max() == pytest.approx(upper[0, 1] - lower[0, 1], abs=1e-4)


def test_calibration_is_near_the_diagonal(model, ax):
    fresh = WEDGE.sample(20_000, np.random.default_rng(1))
    predicted, observed = plots.calibration(model, *fresh, ax=ax).lines[-1].get_data()
    assert observed == pytest.approx(predicted, abs=0.15)


def test_coclustering_is_the_posteriors_in_blocks(grouped, ax):
    shown = plots.coclustering(grouped, ax=ax).images[0].get_array()
    order = [int(tick.get_text()) for tick in ax.get_yticklabels()]
    assert order == [group for piece in grouped.pieces() for group in piece.group_ids]
    assert set(order[-4:]) == {2, 5, 8, 11}
    assert np.allclose(shown, grouped.posteriors[0].coclustering()[np.ix_(order, order)])


def test_a_posterior_can_be_drawn_by_itself(grouped):
    (posterior,) = grouped.posteriors
    bars = {round(b.get_center()[0]): b.get_height() for b in plots.n_pieces(posterior).patches}
    assert bars[2] == pytest.approx(np.mean(posterior.n_pieces == 2))
    lines = plots.traces(posterior, quantity="n_pieces").lines
    assert np.array_equal([line.get_ydata() for line in lines], posterior.n_pieces)


def test_the_features_that_matter_are_chosen():
    wide = np.column_stack([np.random.default_rng(1).normal(size=(len(X), 3)), X])
    model = dpplc.fit(wide, y, n_parses=1, random_state=0)
    ax = plots.boundary(model, wide)
    assert (ax.get_xlabel(), ax.get_ylabel()) == model.feature_names[3:]
    assert plots.uncertainty(model, wide, features=[0]).get_xlabel() == model.feature_names[0]


def test_users_text_is_never_markup():
    names = np.array(MARKUP)
    frame = pd.DataFrame(
        {MARKUP[0]: X[:, 0], MARKUP[1]: X[:, 1], "g": names[np.arange(len(X)) % 3]}
    )
    labels = names[y + (X[:, 0] > 0)]
    model = dpplc.fit(frame, labels, group_column="g", n_warmup=30, n_draws=30, random_state=0)
    figure = plots.overview(model, frame[frame.g == MARKUP[2]], labels[2::3])
    figure.canvas.draw()
    texts = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert set(MARKUP) <= {text.get_text() for text in texts}
    assert not any(text.get_parse_math() or text.get_usetex() for text in texts)


def panels(figure):
    """The first word of each title."""
    return [ax.get_title("left").split()[0].strip(":;,") for ax in figure.axes]


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        ((), ["Compact", "Where"]),
        ((X[:1],), ["Compact", "Pieces"]),
        ((X, y), ["Calibration", "Compact", "Pieces"]),
    ],
)
def test_overview_suits_what_it_is_given(model, rows, last):
    figure = plots.overview(model, *rows)
    assert panels(figure) == ["Importances", *model.importances(), *last]
    assert f"{model.holdout().log_loss:.4f}" in figure.get_suptitle()


def test_overview_of_given_groups_has_each_groups_slope(grouped):
    assert " by group" in plots.overview(grouped).axes[-1].get_title("left")


def test_overview_says_which_of_many_classes_it_shows():
    x = np.random.default_rng(0).normal(size=(300, 1))
    many = dpplc.fit(x, np.digitize(x[:, 0], [-0.5, 0.5]), n_parses=1, random_state=0)
    assert "all 3 classes. The rest shows class 1;" in plots.overview(many, label=1).get_suptitle()


def test_overview_does_without_what_a_model_lacks(model):
    lacking = dict.fromkeys(["compact", "assessment", "compact_assessment", "holdout"])
    bare = dpplc.Model(replace(model._finished_state(), **lacking))
    assert panels(figure := plots.overview(bare)) == ["x0", "x1"]
    assert "no held-out score" in figure.get_suptitle()
    assert panels(plots.overview(bare, X, y))[::3] == ["Importances", "Calibration"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model: plots.boundary(model, X, features=["nope", 0]), "no column 'nope'"),
        (lambda model: plots.boundary(model, X, features=[0, 0]), "two different"),
        (lambda model: plots.boundary(model, X[:0]), "no rows"),
        (lambda model: plots.calibration(model, X), "needs labels"),
        (lambda model: plots.traces(model, quantity="K"), "quantity must be one of"),
        (lambda model: plots.coefficients(model, label=5), "label must be one of"),
        (lambda model: plots.coefficients(X), "dpplc.Model"),
    ],
)
def test_bad_input(model, draw, message):
    with pytest.raises(dpplc.Error, match=message):
        draw(model)


@pytest.mark.parametrize("features", [None, "shop=west", ["x", "shop is missing"], [3, 4], [0, 1]])
def test_features_are_named_as_in_feature_names_though_the_model_reads_codes(features):
    model, (rows, labels) = terms_example().model, table()
    for draw in (plots.boundary, plots.uncertainty):
        assert draw(model, rows, labels, features=features).get_xlabel() in model.feature_names
    assert plots.coefficients(model).has_data()


def test_an_indicator_switches_its_category_and_the_others_keep_their_commonest(ax):
    model, (rows, labels) = terms_example().model, table()
    curve = plots.boundary(model, rows, labels, features="shop=west", ax=ax).lines[0].get_ydata()
    held = {name: rows[name].median() for name in ("x", "z", "price")}
    held["day"] = rows["day"].mode()[0]
    other = rows["shop"][rows["shop"] != "west"].mode()[0]
    expected = model.predict_proba([held | {"shop": other}, held | {"shop": "west"}])[:, 1]
    assert curve[[0, -1]] == pytest.approx(expected, abs=1e-4)
