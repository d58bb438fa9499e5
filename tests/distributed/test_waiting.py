"""A cluster stays up while a fit needs it, and chains share their round trips."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import LocalCluster

from dpplc.distributed import files
from dpplc.distributed.relay import Relay
from dpplc.readers.files import TableFile
from tests.support.clusters import wait_until
from tests.support.large import QUICK, acting_at, log_loss, wedge


def test_an_adaptive_cluster_starts_and_outlasts_its_idle_timeout_only_during_a_fit(tmp_path):
    X, y = wedge(300)
    path = tmp_path / "rows.csv"
    np.savetxt(path, np.column_stack([X, y]), "%g", ",", header="a,b,c,d,y", comments="")
    with LocalCluster(
        n_workers=0,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        scheduler = cluster.scheduler
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1)

        def think(_):
            workers = list(scheduler.workers)
            for _ in range(10):
                time.sleep(0.04)
                assert scheduler.check_idle() is None
            assert list(scheduler.workers) == workers

        with acting_at(think, sweep=1):
            model = files.fit_file(cluster.scheduler_address, TableFile(path), "y", None, **QUICK)
        assert log_loss(model, X, y) < 0.4
        wait_until(lambda: not scheduler.workers)


def test_threads_that_keep_asking_share_their_calls_and_their_failures():
    calls, together = [], threading.Barrier(4)

    def double_all(questions):
        calls.append(questions)
        time.sleep(0.01)
        return [2 * question for question in questions]

    def ask_often(first):
        together.wait()
        return [relay.ask(first + k) for k in range(20)]

    relay = Relay(double_all)
    with ThreadPoolExecutor(4) as pool:
        answers = np.concatenate(list(pool.map(ask_often, range(0, 80, 20))))
        assert answers.tolist() == list(range(0, 160, 2))
        assert len(calls) <= 40
        for failing in [pool.submit(relay.ask, None) for _ in range(4)]:
            with pytest.raises(TypeError):
                failing.result(30)
