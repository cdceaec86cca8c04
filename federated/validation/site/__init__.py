"""A site's half, which holds the predictions for single subjects."""
