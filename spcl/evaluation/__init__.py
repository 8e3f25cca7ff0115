"""One file an evaluation. Each writes a row an image, and its metrics derive from those rows."""
