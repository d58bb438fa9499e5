"""The samplers: a compiled chain over a provider of rows, and two plain references."""
