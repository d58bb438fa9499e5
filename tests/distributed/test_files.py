import socket

import numpy as np
import pytest

import dpplc
from dpplc.distributed import files, loading
from dpplc.errors import Error
from dpplc.readers.files import TableFile
from tests.support.clusters import kill_a_worker
from tests.support.large import QUICK, acting_at, assert_same_fit, log_loss, wedge


def test_a_file_fits_on_a_cluster_and_is_sent_again_to_replace_a_lost_worker(
    client, tmp_path, monkeypatch
):
    X, y = wedge(3000)
    path, address = tmp_path / "rows.csv", client.scheduler.address
    np.savetxt(path, np.column_stack([X, y]), "%g", ",", header="a,b,c,d,y", comments="")
    monkeypatch.setattr(loading, "CHUNK_CELLS", 3000)
    model = files.fit_file(address, TableFile(path), "y", None, **QUICK)
    expected = log_loss(dpplc.fit(path, "y", **QUICK), X, y)
    assert log_loss(model, X, y) == pytest.approx(expected, rel=0.02)
    with acting_at(lambda _: kill_a_worker(client), sweep=7):
        assert_same_fit(files.fit_file(address, TableFile(path), "y", None, **QUICK), model)


def test_batches_come_back_in_order_and_are_not_read_far_ahead(client):
    batches = iter(range(20))
    results = files.map_batches(client.scheduler.address, float, batches)
    assert next(results) == 0
    assert next(batches) == 4
    assert list(results) == [1, 2, 3, *range(5, 20)]


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(files, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(Error, match=f"Cannot reach a Dask scheduler at '{address}'"):
            next(files.map_batches(address, float, [1]))
