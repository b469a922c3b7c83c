"""Importing models that were trained elsewhere."""
