"""The paper's arithmetic, with its vector stages in ``simd/``."""
