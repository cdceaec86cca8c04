"""Several blocks of features in one model. docs/blocks.md describes the method."""
