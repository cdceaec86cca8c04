"""Linear classifiers with structured sparsity. docs/method.md has the mathematics."""
