"""The response of the antennas across the field."""

from typing import Any

import numpy as np

from jaxuq.core.angles import radians
from jaxuq.core.checks import as_shape, require_shape
from jaxuq.radio.beam import FWHM
from jaxuq.radio.formats import LIGHT
from jaxuq.radio.sphere import cosines, depth, direction, uvw_axes


def primary_beam(size: Any, vis: Any, shape: Any, cell: Any, pointing: Any = None) -> np.ndarray:
    """The power pattern on the grid of `vis.observe(shape, cell)`, at the header's frequency.

    Args:
        size: An angle, for a Gaussian that wide at half power; a length such as "13.5m", for the
            Airy pattern of that dish; or the pattern itself, as an image.
        pointing: Where the antennas point. By default at the phase centre.
    """
    from astropy import units
    from scipy.special import j1

    shape, cell = as_shape(shape), radians(cell, "cell")
    if np.ndim(size):
        require_shape("the primary beam", size, shape)
        if np.iscomplexobj(size) or not np.all(np.isfinite(size) & (np.asarray(size) >= 0)):
            raise ValueError("the primary beam must be real, finite and not negative")
        return np.asarray(size, float)
    centre = np.array([0, 0, 1])
    if pointing is not None:
        centre = uvw_axes(vis.phase_center) @ uvw_axes(direction(pointing, "pointing"))[2]
    pixels = *cosines(shape, cell), 1 + depth(shape, cell)
    chord = np.sqrt(
        sum((pixel - middle) ** 2 for pixel, middle in zip(pixels, centre, strict=True))
    )
    angle = 2 * np.arcsin(np.minimum(chord / 2, 1))
    try:
        size = units.Quantity(size, None if isinstance(size, str | units.Quantity) else "rad")
        is_dish = size.unit.is_equivalent("m")
        value = size.to_value("m" if is_dish else "rad")
    except TypeError, ValueError:
        value, is_dish = np.nan, False
    if not 0 < value < (np.inf if is_dish else np.pi):
        raise ValueError(
            f"the primary beam must be a width such as 1deg or a dish such as 25m, not {size}"
        )
    if not is_dish:
        return np.exp(-((FWHM * angle / value) ** 2) / 2)
    if vis.header.frequency is None:
        raise ValueError("a dish's beam needs a frequency in the header; give its width instead")
    phase = np.maximum(np.pi * value * vis.header.frequency / LIGHT * np.sin(angle), 1e-9)
    return (2 * j1(phase) / phase) ** 2
