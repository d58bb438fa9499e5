"""Piecewise linear classifiers, learned with a Dirichlet process."""

from dpplc.errors import ConvergenceWarning, DataWarning, Error
from dpplc.posterior import Posterior
from dpplc.sampling.entry import sample_posterior

__all__ = ["ConvergenceWarning", "DataWarning", "Error", "Posterior", "sample_posterior"]
