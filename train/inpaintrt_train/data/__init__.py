"""Training samples. Each is a pure function of the seed and its index."""
