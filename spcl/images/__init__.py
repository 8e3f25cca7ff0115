"""Folders of image files: how they are laid out, and how photographs and masks are decoded."""
