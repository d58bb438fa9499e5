"""The moves of a sweep, one a file. Each leaves the posterior unchanged."""
