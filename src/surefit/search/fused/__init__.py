"""The rounded gradient of float32 NumPy rows in one compiled pass: forward, the loss, and back."""
