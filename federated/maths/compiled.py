"""The one way in which kernels are compiled."""

import numba

# Sums may be reordered, so that they vectorise; infinities keep their meaning.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "nnan"}
)
