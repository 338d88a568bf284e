"""The margin of a gated network: its solvers, its two bounds and its confidence interval."""
