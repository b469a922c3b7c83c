"""Finding overlaid text in photos and videos."""
