import errno
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from dpplc.errors import Error
from dpplc.storage import atomic
from dpplc.storage.atomic import write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    return path


def write(path, failure=None):
    with write_atomically(path) as file:
        file.write(b"new")
        if failure:
            raise failure


def test_replaces_the_file_and_leaves_nothing_else(old):
    write(old)
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


def test_ctrl_c_leaves_the_old_file(old):
    with pytest.raises(KeyboardInterrupt):
        write(old, KeyboardInterrupt())
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_is_named_and_leaves_the_old_file(old):
    with pytest.raises(Error, match="model: No space left"):
        write(old, OSError(errno.ENOSPC, "No space left on device"))
    assert old.read_bytes() == b"old"


def refuse_to_replace(monkeypatch, times, winerror):
    """Fail as Windows does while a file is held. Returns the list that the waits are added to."""
    replace, waits = Path.replace, []

    def refusing(draft, target):
        if len(waits) >= times:
            return replace(draft, target)
        refusal = PermissionError(errno.EACCES, "Access is denied")
        refusal.winerror = winerror
        raise refusal

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(atomic.time, "sleep", waits.append)
    return waits


@pytest.mark.parametrize("winerror", [5, 32])
def test_a_file_that_is_held_for_a_moment_is_replaced(winerror, old, monkeypatch):
    waits = refuse_to_replace(monkeypatch, 3, winerror)
    write(old)
    assert old.read_bytes() == b"new"
    assert len(waits) == 3


@pytest.mark.parametrize(
    ("winerror", "seconds", "message"), [(32, 10, "holds it open"), (None, 0, "Access is denied")]
)
def test_a_lasting_refusal_is_named_and_leaves_the_old_file(
    winerror, seconds, message, old, monkeypatch
):
    waits = refuse_to_replace(monkeypatch, 100, winerror)
    with pytest.raises(Error, match=message):
        write(old)
    assert round(sum(waits)) == seconds
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.skipif(os.name != "nt", reason="only Windows locks an open file")
def test_waits_for_a_reader_to_close_the_file(old):
    threading.Timer(0.2, old.open("rb").close).start()
    write(old)
    assert old.read_bytes() == b"new"


@posix
def test_a_killed_writer_leaves_the_old_file(old):
    script = (
        "import os, sys; from dpplc.storage.atomic import write_atomically\n"
        "with write_atomically(sys.argv[1]) as f:\n"
        "    f.write(b'new'); f.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == -signal.SIGKILL
    assert old.read_bytes() == b"old"


@posix
def test_follows_a_link_and_keeps_permissions(old):
    old.chmod(0o640)
    link = old.with_name("link")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"
    assert old.stat().st_mode & 0o777 == 0o640


@posix
def test_writes_through_a_pipe(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()))
    reader.start()
    write(pipe)
    reader.join()
    assert received == [b"new"]
    assert pipe.is_fifo()


def test_the_longest_name_can_be_written(tmp_path):
    path = tmp_path / ("m" * 255)
    write(path)
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (".", "is a folder"),
        ("absent/model", "no folder absent"),
        ("m" * 300, "Cannot write m"),
        ("", "must be a file name"),
        ("a\0b", "must be a file name"),
        (3, "found 3"),
    ],
)
def test_bad_paths_are_refused(path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Error, match=message):
        write(path)
    assert not list(tmp_path.iterdir())
