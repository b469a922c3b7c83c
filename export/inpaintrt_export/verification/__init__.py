"""Comparing an artifact with the PyTorch modules that it came from."""
