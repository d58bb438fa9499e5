"""A chain's state, its moves and sweeps, and the provider of its rows."""
