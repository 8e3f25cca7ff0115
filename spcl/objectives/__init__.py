"""Losses and prototypes, as pure functions."""
