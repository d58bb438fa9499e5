"""Checks of convergence that do not depend on how pieces are numbered."""
