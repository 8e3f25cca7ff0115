"""Teach vision models to see shape, and measure whether they do."""

__version__ = "0.7.0"
