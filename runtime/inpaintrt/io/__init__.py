"""Decoding and encoding images, reading masks, and pairing files."""
