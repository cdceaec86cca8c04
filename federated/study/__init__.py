"""What the commands do with a study file: draft, check, run, compare and predict."""
