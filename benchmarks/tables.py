"""Reads the public tables that docs/development/benchmarks.md lists."""

from pathlib import Path

import numpy as np
import pandas as pd

FLOOR = 1e-6


def table_names(folder: Path) -> list[str]:
    """Return the NAME of each NAME.train.csv.gz."""
    return sorted(path.name.partition(".")[0] for path in folder.glob("*.train.csv.gz"))


def read(folder: Path, name: str, part: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the columns and the labels of a training or a test file. Only empty cells are gaps."""
    frame = pd.read_csv(folder / f"{name}.{part}.csv.gz", keep_default_na=False, na_values=[""])
    return frame, frame.pop("label").to_numpy()


def log_loss(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """``truth`` has each row's class, as a column of ``probabilities``."""
    return -np.log(np.maximum(probabilities[np.arange(len(truth)), truth], FLOOR)).mean()


def geometric_mean(ratios: pd.DataFrame | pd.Series) -> pd.Series | float:
    return np.exp(np.log(ratios).mean())
