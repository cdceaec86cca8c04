"""Algorithm 1 as it is printed."""
