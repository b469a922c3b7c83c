"""Finding, aligning and completing faces."""
