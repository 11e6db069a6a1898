"""Where an image's pixels lie on the sky."""

import math
from typing import Any

import numpy as np

from jaxuq.core.angles import radians
from jaxuq.core.checks import as_shape
from jaxuq.radio.visibilities import Visibilities


def axis_cards(number: int, kind: str, value: Any, step: Any, pixel: int, unit: str) -> Any:
    cards = {"CTYPE": kind, "CRVAL": float(value), "CDELT": float(step), "CRPIX": float(pixel)}
    return {f"{name}{number}": entry for name, entry in (cards | {"CUNIT": unit}).items()}


def celestial_cards(vis: Visibilities, shape: tuple[int, ...], cell: float) -> dict[str, Any]:
    """The FITS cards of the first two axes, for `vis.observe(shape, cell)`."""
    (ra, dec), step = np.degrees(vis.phase_center or (0, 0)), math.degrees(cell)
    return (
        axis_cards(1, "RA---SIN", ra, -step, shape[-1] // 2 + 1, "deg")
        | axis_cards(2, "DEC--SIN", dec, step, shape[-2] // 2 + 1, "deg")
        | {"RADESYS": vis.header.frame, "LONPOLE": 180.0}  # the default turns over at the pole
        | ({} if vis.header.equinox is None else {"EQUINOX": vis.header.equinox})
    )


def sky_mask(region: Any, vis: Visibilities, shape: tuple[int, ...], cell: Any) -> np.ndarray:
    """The pixels of `vis.observe(shape, cell)` whose centres lie in `region`.

    That is a region of the `regions` package, on the sky or in pixels, or several to be joined.
    """
    import regions  # slow to import

    shape, cell = as_shape(shape), float(radians(cell, "cell"))
    parts = list(region) if isinstance(region, regions.Regions | list | tuple) else [region]
    pixels = regions.PixCoord(*np.indices(shape)[::-1])
    included, excluded = np.zeros((2, *shape), bool)
    for part in parts:
        if not isinstance(part, regions.Region):
            raise TypeError(f"a region must come from the regions package, not be {part!r}")
        chosen = included if part.meta.get("include", True) else excluded
        chosen |= in_pixels(part, vis, shape, cell).copy(meta={}).contains(pixels)
    if not (mask := included & ~excluded).any():
        raise ValueError("the region holds no pixel's centre: it is off the image, or too small")
    return mask


def in_pixels(region: Any, vis: Visibilities, shape: tuple[int, ...], cell: float) -> Any:
    from astropy.wcs import WCS  # slow to import

    if not hasattr(region, "to_pixel"):
        return region
    if vis.phase_center is None:
        raise ValueError("a region on the sky needs visibilities with a phase centre")
    return region.to_pixel(WCS(celestial_cards(vis, shape, cell)))
