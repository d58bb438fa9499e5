"""Draws the README's picture: python docs/pictures/overview.py TRAINING_FILE TEST_FILE

The files are those of the table students_dropout.
"""

import sys
from pathlib import Path

import dpplc
from dpplc import plots

model = dpplc.fit(sys.argv[1], "label", random_state=0)
plots.overview(model, sys.argv[2]).savefig(Path(__file__).with_suffix(".png"), dpi=90)
