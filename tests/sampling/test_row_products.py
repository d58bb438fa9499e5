import numpy as np

from dpplc.sampling.probit import row_products


def test_each_row_meets_its_own_slopes():
    assert row_products(np.array([[1.0, 2], [3, 4]]), np.array([[1.0, 0], [1, 1]])).tolist() == [
        1,
        7,
    ]


def test_rows_of_no_columns_give_zero_whatever_their_memory_holds():
    X = np.ndarray((1500, 0), np.float32, np.full(4, np.nan, np.float32), strides=(0, 0))
    assert row_products(X, np.ones((1500, 1), np.float32)[:, :-1]).tolist() == [0] * 1500
