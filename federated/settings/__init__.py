"""Study and site files."""
