"""Which patterns: sample them, or grow them by pricing."""
