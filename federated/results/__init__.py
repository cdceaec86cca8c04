"""The results files, and what of them may be shared."""
