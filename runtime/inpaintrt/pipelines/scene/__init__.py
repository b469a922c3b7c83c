"""Filling holes of any size with a network of one size."""
