"""Drafting a study file from a subject table and a folder."""
