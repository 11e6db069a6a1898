"""Bin a galaxy catalogue into a shear map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxuq.core.angles import format_angle, radians
from jaxuq.core.checks import require_positive
from jaxuq.lensing.maps import observe
from jaxuq.observations.measurements import Measurements

MAX_SIZE = 8192
MAX_RADIUS = 15  # degrees, for a flat sky


@dataclass(frozen=True, eq=False)
class ShearMap:
    """A binned catalogue, in FITS order: rows run north and columns west."""

    shear: np.ndarray
    sigma: np.ndarray  # of each component, and 0 where there is no galaxy
    counts: np.ndarray
    pixel: float  # radians
    wcs: Any

    def observe(self, **options: Any) -> Measurements:
        """`jaxuq.lensing.observe` of this shear and sigma. `options` go to it."""
        return observe(self.shear, self.sigma, **options)


def bin_catalogue(
    source: Any, pixel: Any, *, columns: dict[str, str] | None = None, flip_e2: bool = False
) -> ShearMap:
    """The weighted mean shape in each pixel of a tangent plane that holds the catalogue.

    Args:
        source: A FITS, ECSV or text table, or anything that makes an astropy Table.
        pixel: An angle, such as "0.5arcmin".
        columns: The names of "ra", "dec", "e1", "e2" and "weight", where they are unusual.
        flip_e2: Shapes are taken as measured with north up and east to the left. Set this if
            theirs had east to the right; the wrong choice makes the B mode as strong as E.
    """
    from jaxuq.lensing.catalogue_files import read_columns  # astropy is slow to import

    require_positive(pixel=(pixel := radians(pixel, "pixel")))
    galaxies = read_columns(source, columns or {})
    ra, dec, weight = galaxies["ra"], galaxies["dec"], galaxies["weight"] / galaxies["weight"].max()
    wcs = _tangent_plane(ra, dec, pixel)
    x, y = wcs.wcs_world2pix(ra, dec, 0)
    first = np.floor([y.min() + 0.5, x.min() + 0.5])
    shape = tuple(int(n) for n in np.floor([y.max() + 0.5, x.max() + 0.5]) - first + 1)
    if not 2 <= min(shape) <= max(shape) <= MAX_SIZE:
        raise ValueError(
            f"pixels of {format_angle(pixel)} give a map of {shape[0]} x {shape[1]}, but it must "
            f'be 2 to {MAX_SIZE} wide; a plain number is in radians, so give one such as "1arcmin"'
        )
    # Away from the centre, north is not quite up.
    step = np.where(dec > 0, -1e-4, 1e-4)
    moved_x, moved_y = wcs.wcs_world2pix(ra, dec + step, 0)
    turn = np.exp(2j * np.arctan2((x - moved_x) / step, (moved_y - y) / step))
    shapes = (galaxies["e1"] + (-1j if flip_e2 else 1j) * galaxies["e2"]) * turn
    wcs.wcs.crpix -= first[::-1]

    index = np.ravel_multi_index((np.floor([y + 0.5, x + 0.5]) - first[:, None]).astype(int), shape)
    total = lambda values: np.bincount(index, values, np.prod(shape)).reshape(shape)
    weights = np.where((weights := total(weight)) > 0, weights, 1)
    shear = (total(weight * shapes.real) + 1j * total(weight * shapes.imag)) / weights
    scatter = shapes - np.average(shapes, weights=weight)
    variance = np.average(np.abs(scatter) ** 2, weights=weight**2)
    sigma = np.sqrt(variance / 2 * total(weight**2)) / weights
    return ShearMap(shear, sigma, total(None), float(pixel), wcs)


def _tangent_plane(ra: np.ndarray, dec: np.ndarray, pixel: float) -> Any:
    from astropy.wcs import WCS

    around, up = np.cos(np.radians(dec)) * np.exp(1j * np.radians(ra)), np.sin(np.radians(dec))
    centre = np.angle(around.mean()), np.arctan2(up.mean(), np.abs(around.mean()))
    nearness = (around * np.exp(-1j * centre[0])).real * np.cos(centre[1]) + up * np.sin(centre[1])
    if (radius := np.degrees(np.arccos(min(nearness.min(), 1)))) > MAX_RADIUS:
        raise ValueError(
            f"galaxies lie up to {radius:.0f} degrees from the centre, and a flat map may reach "
            f"{MAX_RADIUS}; split the catalogue into fields"
        )
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
    wcs.wcs.crval = np.degrees([centre[0] % (2 * np.pi), centre[1]])
    wcs.wcs.cdelt, wcs.wcs.crpix = np.degrees([-pixel, pixel]), [1, 1]
    return wcs
