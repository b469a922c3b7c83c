"""The 68-point landmark predictor for masked faces."""
