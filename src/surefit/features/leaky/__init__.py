"""A leaky ReLU network, trained until it fits every label."""
