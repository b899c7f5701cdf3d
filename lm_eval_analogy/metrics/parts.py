"""A figure as the sum of what each text adds to it."""

from math import fsum

import numpy as np
from numpy.typing import NDArray

Parts = NDArray[np.float64]


def total(parts: Parts) -> float:
    """Rounded, so that parts which make a whole number give exactly that."""
    return round(fsum(parts.tolist()), 14)
