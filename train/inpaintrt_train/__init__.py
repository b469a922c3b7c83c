"""Networks, losses, data and the trainer."""
