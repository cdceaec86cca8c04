"""Linear classifiers with structured sparsity. docs/explanation/method.md has the mathematics."""
