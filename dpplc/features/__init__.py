"""From a table to the numbers that a model sees: encoding, scaling, labels and group ids."""
