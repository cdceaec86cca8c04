"""Which files are whose."""
