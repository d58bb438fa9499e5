import errno
import io
import shutil
import tempfile

import numpy as np
import pytest

from dpplc.errors import Error
from dpplc.rowstore.scratch import ScratchList, check_room
from tests.support.large import grouped_blocks


def test_items_come_back_equal_and_leave_no_file(tmp_path):
    blocks = grouped_blocks([3, 0, 5000, 1])
    with ScratchList(tmp_path) as kept:
        kept.extend(blocks)
        for _ in range(2):
            assert [block.digest() for block in kept] == [block.digest() for block in blocks]
        assert not next(iter(kept)).X.flags.writeable
    assert list(tmp_path.iterdir()) == []


def test_a_disk_that_fills_up_names_the_folder_and_the_option(tmp_path, monkeypatch):
    class SmallDisk(io.BytesIO):
        def write(self, data):
            if self.tell() >= 100:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[:60])

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: SmallDisk())
    with ScratchList(tmp_path) as kept, pytest.raises(Error, match=r"No space.*scratch_dir") as e:
        kept.append(np.zeros(100))
    assert str(tmp_path) in str(e.value)


def test_too_little_room_is_refused_with_both_sizes(tmp_path):
    with pytest.raises(Error, match=r"B are needed and .*B are free.*scratch_dir"):
        check_room(tmp_path, 2 * shutil.disk_usage(tmp_path).total)


@pytest.mark.parametrize("use", [ScratchList, lambda folder: check_room(folder, 0)])
def test_a_missing_folder_is_named(tmp_path, use):
    with pytest.raises(Error, match=r"nowhere.*scratch_dir"):
        use(tmp_path / "nowhere")
