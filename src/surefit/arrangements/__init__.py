"""The cells of a hyperplane arrangement."""
