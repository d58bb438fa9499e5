"""Each way of saving a table gives the same model, and the same predictions, as the clean file."""

from contextlib import nullcontext

import numpy as np
import pytest

import dpplc
from tests.support.tables import FORMS, as_csv, customers, save

OPTIONS = {"n_parses": 1, "n_draws": 8, "n_warmup": 4, "n_jobs": 1, "random_state": 0}
GUESSES = {
    "Windows-1252": "--encoding",
    **dict.fromkeys(["title", "padded title", "comments", "Excel with a title"], "--skip-rows"),
}

pytestmark = pytest.mark.filterwarnings(
    "error::dpplc.errors.DataWarning", "ignore::dpplc.errors.ConvergenceWarning"
)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = save(tmp_path_factory.mktemp("clean"), as_csv(customers()))
    return path, dpplc.fit(path, "label", **OPTIONS)


def test_the_clean_file_is_read_as_it_was_meant(clean):
    path, model = clean
    assert model.feature_names == (
        *("amount", "amount is missing", "rate"),
        *("city=Köln", "city=New\nYork", "city=Paris, Nord; 3|4", 'city=The "Hague"'),
        *("city is missing", "joined", "joined is missing", "member"),
    )
    assert np.mean(model.predict(path) == [row[-1] for row in customers()]) > 0.85


@pytest.mark.parametrize("form", FORMS)
def test_a_form_predicts_and_fits_as_the_clean_file_does(form, clean, tmp_path):
    clean_path, model = clean
    expected = model.predict_proba(clean_path)
    path = save(tmp_path, FORMS[form](customers()))
    with pytest.warns(dpplc.DataWarning, match=GUESSES[form]) if form in GUESSES else nullcontext():
        np.testing.assert_array_equal(model.predict_proba(path), expected)
        refitted = dpplc.fit(path, "label", **OPTIONS)
    np.testing.assert_array_equal(refitted.predict_proba(clean_path), expected)
