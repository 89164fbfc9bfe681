"""A network as sensors would see it in time: at each moment, all the layers that respond then, together."""

import numpy as np

from brainlayers.core.arrays import Array


def over_time(sensors: Array, times: Array) -> Array:
    """stimuli × sensors × times, from stimuli × sensors × layers. Fields add up, and so does their noise."""
    return sensors @ (times[:, None] == np.arange(times.max() + 1)).astype(sensors.dtype)
