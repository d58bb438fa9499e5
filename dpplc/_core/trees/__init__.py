"""Tree growth, gates and scoring."""
