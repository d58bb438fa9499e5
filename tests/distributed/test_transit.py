from functools import partial

import numpy as np

from dpplc.distributed import worker
from dpplc.distributed.worker import seal
from dpplc.rowstore.blocks import Block


def askew(array):
    moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned
    return moved


def test_a_task_sees_its_own_arrays_and_its_block_aligned():
    block = Block(askew(np.eye(3, dtype=np.float32)), askew(np.arange(3, dtype=np.int32)), None)

    def task(weights, block):
        assert all(array.flags.aligned for array in (weights, block.X, block.codes))
        return (block.X @ weights + block.codes).tolist()

    sealed = seal(partial(task, askew(np.ones(3))))
    assert worker.run_checked(sealed, block, worker.fingerprint(block)) == [1, 2, 3]
