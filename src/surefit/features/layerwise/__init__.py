"""Three layers, trained one at a time."""
