"""One module per evaluation. Each writes one row per image, and derives its metrics from those rows."""
