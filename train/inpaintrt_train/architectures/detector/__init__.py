"""The detector of masked faces."""
