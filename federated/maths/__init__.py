"""Pure mathematics: no subject files, no messages."""
