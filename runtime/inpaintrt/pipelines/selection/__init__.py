"""Selection of objects by points and boxes."""
