"""Training rows in memory and on disk. They go one way: batch, block, then the sampler's shard."""
