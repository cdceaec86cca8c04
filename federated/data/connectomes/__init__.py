"""From what a subject's files hold to one value for each edge."""
