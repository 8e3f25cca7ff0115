"""The jobs that prepare images and train networks, and what they cost."""
