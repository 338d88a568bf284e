"""Large tables, threads, tensors and clusters."""
