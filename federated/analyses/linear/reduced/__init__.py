"""The solver for a pooled model on columns of very different scales."""
