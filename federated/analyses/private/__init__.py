"""A linear classifier with differential privacy for each person. docs/privacy/proof.md has the proof."""
