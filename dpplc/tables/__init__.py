"""From arrays, data frames and files to the numeric matrix that a model sees."""
