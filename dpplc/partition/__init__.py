"""Parsers, which split rows into groups, and the gates that send new rows to those groups."""
