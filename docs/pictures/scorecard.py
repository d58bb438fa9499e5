"""Draws a scorecard: python docs/pictures/scorecard.py credit_data.train.csv.gz"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import dpplc
from dpplc import plots

table = dpplc.read_table(sys.argv[1])
card = dpplc.fit(table, "label", parser="scorecard", random_state=0)
print(card.summary("bad"))

figure, axes = plt.subplot_mosaic("abcc;decc", figsize=(11, 4.8), layout="constrained")
for panel, column in zip("abde", ("Amount", "Income", "Seniority", "Job"), strict=True):
    plots.curve(card, column, label="bad", ax=axes[panel])
plots.reasons(card, table, 0, label="bad", ax=axes["c"])
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
