"""The coordinator's half. It sees sums, never subjects."""
