"""Rounds, the cross-site step and model selection. Sees sums, never subjects."""
