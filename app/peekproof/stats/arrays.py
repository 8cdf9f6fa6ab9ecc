"""Names for the arrays that the statistics pass around."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Reals = TypeVar("Reals", Floats, float)
