"""Bounds that both sides keep to."""

MAX_SITES = 250
