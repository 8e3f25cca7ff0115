"""Views of whole batches, with each image's own parameters."""
