"""Bounds that both sides keep to."""

MAX_SITES = 250
MAX_REGIONS = 5000

# In comparing the sites' scans.
TOKENS = 4  # of a scan, in each block of features
FINENESSES = 128  # of the grid from which tokens are made
PADDED_SIZES = tuple(1 << power for power in range(6, 21))  # in scans
CHECK_BITS = 32  # of the random number by which a finished check is known
