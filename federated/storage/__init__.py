"""Files that outlive a crash, and that only their owner can read."""
