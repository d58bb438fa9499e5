"""From rows to terms and parses, and from posteriors to the members that predict."""
