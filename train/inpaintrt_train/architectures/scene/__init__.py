"""Scene inpainting: "A Generate Adversarial Network with Structural Branch Assistance for Image Inpainting"."""
