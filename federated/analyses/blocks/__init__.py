"""Several blocks of features in one model. docs/explanation/blocks.md describes the method."""
