"""All code that touches subject data."""
