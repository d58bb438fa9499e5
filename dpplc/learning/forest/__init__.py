"""Randomised model-based trees, and the choice of their size by held-out rows."""
