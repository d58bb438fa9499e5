"""A scorecard: shared terms cut down to be read, and one readable parse on them."""
