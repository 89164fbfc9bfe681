"""A network as sensors would see it in time: at each moment, all the layers that respond then, together."""

from collections.abc import Sequence

import numpy as np

from brainlayers.core.arrays import Array


def response_times(modules: Sequence[str]) -> Array:
    """When each layer responds, from 0, given the layers' `modules` in the order of computing.

    A layer comes one step after its module's previous response, and one after the layer computed just before
    it if that lies lower in the network. So a feedforward network is a wave with one layer at each time.
    """
    depth = {module: number for number, module in enumerate(dict.fromkeys(modules))}
    latest = dict.fromkeys(modules, -1)
    times = []
    for before, module in zip([modules[0], *modules], modules, strict=False):
        latest[module] = 1 + max(latest[module], latest[before] if depth[before] < depth[module] else -1)
        times.append(latest[module])
    return np.array(times)


def over_time(sensors: Array, times: Array) -> Array:
    """stimuli × sensors × times, from stimuli × sensors × layers. Fields add up, and so does their noise."""
    return sensors @ (times[:, None] == np.arange(times.max() + 1)).astype(sensors.dtype)
