import logging

import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback, each restarted if it dies."""
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Its calls go straight to the workers. The command line's go through the scheduler."""
    with distributed.Client(cluster, direct_to_workers=True) as client:
        client.wait_for_workers(2, timeout=120)
        yield client
