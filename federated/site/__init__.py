"""One site: its set-up, its subjects, and what it lets out."""
