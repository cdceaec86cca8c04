"""Delimited text and spreadsheets, as people and pipelines write them."""
