"""Memoryview support, which Cython generates and the other extensions share."""
