"""The segmentation of overlaid text."""
