"""Ways to repaint held-out images in a painting's style."""
