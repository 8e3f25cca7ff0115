"""Ways to separate an object from its background."""
