"""From rows and options to a model."""
