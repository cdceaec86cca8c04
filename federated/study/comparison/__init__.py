"""Many models on the same folds, and the table of their scores."""
