"""The Gaussian-process classifier on one machine: its estimator, its scores and its tables."""
