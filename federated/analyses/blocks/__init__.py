"""Several blocks of features in one model. docs/guides/several-kinds-of-data.md describes the method."""
