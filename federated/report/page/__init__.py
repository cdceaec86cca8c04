"""The sections of report.html, and the two pages that are made of them."""
