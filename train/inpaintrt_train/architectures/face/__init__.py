"""Face completion: "A Reference-Guided Double Pipeline Face Image Completion Network" (RG-DP-FICN)."""
