"""How many random gates reach a margin or an eigenvalue: measured, and by concentration."""
