"""A site's half. It is never given a label."""
