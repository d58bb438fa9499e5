import pickle
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from dpplc.errors import Error
from dpplc.options import FitOptions

REFUSED = {
    "parser": ["forest", None, ["tree"]],
    "n_parses": [0, -1, 1.5, True, "many", None, 2**40],
    "max_groups": [0, "many", 2.0, np.array([1, 2])],
    "monotone": ["age", {"age": 2}, {"age": True}, {None: 1}, [1, -1], {"age": "up"}],
    "positive_class": [[1], {"a"}],
    "weight_kind": ["frequency", None],
    "class_weight": ["even", 2, [1, 2]],
    "min_level_count": [0, 1.5, None],
    "shared": [None, 1.5, [["a"]], {"a": 1}],
    "random_intercept": ["age", 1, None],
    "random_slopes": [None, [True], 0.5],
    "crossed": [None, True, 1.5],
    "linear": ["yes", 1, None],
    "sampler": ["gibbs", 1],
    "sigma": [0, -1.0, np.nan, np.inf, 1e300, "1", True],
    "concentration": [0, -1, np.nan, np.inf, 10**400, None],
    "n_draws": [0, 10.5, None],
    "n_warmup": [-1, "none"],
    "n_chains": [0],
    "n_jobs": [0, 1.5, "2", True],
    "random_state": [-1, 0.5, "seed", True],
    "progress": ["yes", 1, None],
    "checkpoint": [3, "", b"", "a\0b"],
    "memory_limit": [0, -5, "lots", "1 XB", "", np.inf, np.nan, True],
    "scratch_dir": [False],
}


def test_every_option_has_refusals_to_try():
    assert set(REFUSED) == {option.name for option in fields(FitOptions)}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in REFUSED.items() for value in values]
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(Error, match=f"^{name}.* must be .*; found"):
        FitOptions(**{name: value})


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ("500MB", 500_000_000),
        (" 1.5 gb ", 1_500_000_000),
        ("2GiB", 2**31),
        ("256M", 256_000_000),
        ("1024", 1024),
        (2e9, 2_000_000_000),
        (np.int64(7), 7),
    ],
)
def test_sizes_are_read_as_people_write_them(given, size):
    assert FitOptions(memory_limit=given).memory_limit == size


def test_checked_options_are_plain_and_pass_their_own_checks():
    options = FitOptions(n_parses=np.int8(3), sigma=np.float32(2), checkpoint="run", n_warmup=0)
    assert (type(options.n_parses), type(options.sigma)) == (int, float)
    assert options.checkpoint == Path("run")
    assert replace(options) == pickle.loads(pickle.dumps(options)) == options
