"""Bounds that both sides keep to."""

MAX_SITES = 250
MAX_REGIONS = 5000
