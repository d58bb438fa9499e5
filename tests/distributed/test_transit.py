from functools import partial

import numpy as np

from dpplc.distributed import worker
from dpplc.distributed.worker import aligned, seal
from dpplc.rowstore.blocks import Block
from dpplc.sampling.shards import Outline, Shard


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


def test_a_shard_is_copied_only_if_it_must_be():
    shard = aligned(
        Shard(
            askew(np.ones((1, 2, 16), np.float32)),
            Outline(np.zeros(1, np.int32), askew(np.ones(1, np.int64)), None, 2, 0),
        )
    )
    assert shard.strips.flags.aligned
    assert shard.outline.sizes.flags.aligned
    assert aligned(shard) is shard
