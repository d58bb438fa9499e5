"""Things that happen to the tests' own clusters."""

import os
import signal
import time

BRIEF = ["--n-warmup", "3", "--n-draws", "6"]  # each sweep is several round trips


def kill_a_worker(client):
    """End a worker that holds data, with no chance to hand it over."""
    held = client.has_what()
    address = max(held, key=lambda worker: len(held[worker]))
    pid = client.run(os.getpid, workers=[address])[address]
    os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
