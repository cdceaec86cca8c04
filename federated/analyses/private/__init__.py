"""A linear classifier with differential privacy for each person. docs/private.md has the proof."""
