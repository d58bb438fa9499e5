"""Draws the picture of how-it-works.md: python docs/pictures/pieces.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import ndtr

import dpplc
from dpplc import plots

# Three sides of a triangle, each as its inward normal and its distance from the origin.
ANGLES, DISTANCE = np.radians([100, 215, 335]), 0.85

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (3000, 2))
depth = (X @ [np.cos(ANGLES), np.sin(ANGLES)] + DISTANCE).min(axis=1)
table = {"east": X[:, 0], "north": X[:, 1]}
labels = np.where(rng.random(len(X)) < ndtr(8 * depth), "inside", "outside")
model = dpplc.fit(table, labels, random_state=0)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
plots.boundary(model.compact(), table, labels, ax=left)
plots.uncertainty(model, table, labels, ax=right)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
