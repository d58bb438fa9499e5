"""Checks of convergence that do not depend on how pieces are numbered."""

from dpplc.diagnostics.traces import to_arviz

__all__ = ["to_arviz"]
