"""A linear classifier with differential privacy for each person. docs/proof.md has the proof."""
