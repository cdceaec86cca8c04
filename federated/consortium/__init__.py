"""Institutions that train together: their keys, their roster, and what each has approved."""
