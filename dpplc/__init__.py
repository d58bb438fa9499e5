"""Piecewise linear classifiers, learned with a Dirichlet process."""
