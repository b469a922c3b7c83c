"""SAM 2.1 in PyTorch, for `inpaintrt.Selector`."""
