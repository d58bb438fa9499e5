"""A PostgreSQL server of the tests' own, which listens only on a socket in a temporary folder."""

import atexit
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pg8000.native
import pytest

TYPES = {"b": "boolean", "i": "bigint", "f": "double precision", "M": "timestamp"}


@contextmanager
def connect():
    """Yield a connection whose changes are all undone."""
    with pg8000.native.Connection("tests", unix_sock=_socket(), database="postgres") as database:
        database.run("BEGIN; SET jit = off")
        yield database


def load(database, name, frame):
    """Make a view of the frame's rows. A table would not keep them in order."""

    def quoted(column):
        return '"' + column.replace('"', '""') + '"'

    def declared(column):
        kind = TYPES.get(frame[column].dtype.kind, "text")
        zone = " with time zone" if getattr(frame[column].dtype, "tz", None) else ""
        return f"{quoted(column)} {kind}{zone}"

    def literal(cell):
        return "NULL" if pd.isna(cell) else "'" + str(cell).replace("'", "''") + "'"

    rows = (", ".join(map(literal, row)) for row in frame.to_numpy(object))
    database.run(
        f"CREATE TABLE loaded ({', '.join(map(declared, frame))}, place serial);"
        f"INSERT INTO loaded VALUES ({'), ('.join(rows)});"
        f"CREATE VIEW {name} AS SELECT {', '.join(map(quoted, frame))} FROM loaded ORDER BY place"
    )


@functools.cache
def _socket():
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debians and debians[-1])
    if not initdb or os.name != "posix":
        pytest.skip("needs a PostgreSQL server and Unix sockets")
    folder = Path(tempfile.mkdtemp(prefix="dpplc-"))
    atexit.register(shutil.rmtree, folder)
    # The server refuses to run as root, and has no use for a sanitizer that the tests preload.
    account = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    if account:
        shutil.chown(folder, "nobody")
    options = {"cwd": folder, "env": {"LC_ALL": "C"}, "stdout": subprocess.DEVNULL, **account}
    creation = [initdb, "--no-sync", "--auth=trust", "--username=tests", "--encoding=UTF8", "data"]
    subprocess.run(creation, check=True, **options)
    serving = [Path(initdb).with_name("postgres"), "-D", "data", "-F", "-h", "", "-k", folder]
    server = subprocess.Popen(serving, stderr=subprocess.DEVNULL, **options)
    atexit.register(server.wait)
    atexit.register(server.send_signal, signal.SIGQUIT)
    socket = str(folder / ".s.PGSQL.5432")
    while server.poll() is None:
        with suppress(pg8000.native.Error):
            pg8000.native.Connection("tests", unix_sock=socket, database="postgres").close()
            return socket
        time.sleep(0.02)
    pytest.fail(f"PostgreSQL stopped with status {server.returncode}")
