"""Directions on the sky, and its curvature across an image."""

from typing import Any

import numpy as np
from astropy.units import UnitsError

from jaxuq.core.angles import radians
from jaxuq.core.pytree import is_traced


def direction(given: Any, name: str) -> tuple[float, float]:
    """Right ascension and declination in radians."""
    try:
        parts = given
        if isinstance(given, str):
            from astropy.coordinates import Angle  # slow to import

            parts = [Angle(part.strip()) for part in given.split(",")]
        ra, dec = (float(radians(angle, name)) for angle in parts)
    except TypeError, ValueError, UnitsError:
        ra = dec = np.nan
    if not (np.isfinite(ra) and abs(dec) <= np.pi / 2):
        raise ValueError(
            f"{name} must be (ra, dec) in radians, or text with units such as "
            f"12h30m49s,12d23m28s or 187.7deg,12.4deg, not {given}"
        )
    return ra, dec


def uvw_axes(center: tuple[float, float]) -> np.ndarray:
    """East, north and the direction itself, as the rows."""
    (cos_ra, cos_dec), (sin_ra, sin_dec) = np.cos(center), np.sin(center)
    east, toward = [-sin_ra, cos_ra, 0], [cos_dec * cos_ra, cos_dec * sin_ra, sin_dec]
    return np.array([east, np.cross(toward, east), toward])


def cosines(shape: tuple[int, ...], cell: float) -> tuple[np.ndarray, np.ndarray]:
    """l and m of each pixel, ready to broadcast."""
    rows, columns = np.ix_(*(np.arange(n) - n // 2 for n in shape))
    return -cell * columns, cell * rows


def depth(shape: tuple[int, ...], cell: float) -> np.ndarray:
    """n - 1 at each pixel. Beyond the horizon it stays at -1."""
    if is_traced(cell):
        raise ValueError("the w-term needs a plain number as the cell")
    squared = np.minimum(sum(cosine**2 for cosine in cosines(shape, cell)), 1)
    return np.asarray(-squared / (1 + np.sqrt(1 - squared)))
