"""Sources of images, their checks, and the packed arrays that every later stage reads."""
