"""This extension has C functions only."""
