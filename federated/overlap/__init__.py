"""Scans that are at two real sites: finding them without showing a scan to anybody."""
