"""The folder of a study or a comparison: its cells, its results, and the results that it replaced."""
