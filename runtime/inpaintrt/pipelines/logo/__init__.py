"""Finding overlays that stay in place in a video."""
