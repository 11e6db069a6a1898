"""Antenna layouts, and the tracks that their baselines draw as the Earth turns.

The built-in layouts follow the design rules of well-known arrays. They are not antenna tables.
"""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxuq.core.checks import require_count, require_positive
from jaxuq.core.pytree import assign, is_traced, pytree
from jaxuq.radio.formats import LIGHT

EARTH_RADIUS = 6_371_000.0
EQUATORIAL_RADIUS, POLAR_RADIUS = 6_378_137.0, 6_356_752.314245  # WGS 84
MIN_ELEVATION = float(np.radians(10))

Array = np.ndarray | jax.Array


@pytree
class Layout:
    """Antennas, in metres east, north and up of a point on the ground at `latitude`.

    `positions` has shape (antennas, 3), or (antennas, 2) for a flat array. `latitude` is geodetic,
    in radians or an astropy angle.
    """

    positions: Array
    latitude: Any

    def __post_init__(self) -> None:
        xp = _namespace(self.positions)
        positions = xp.asarray(_in_unit(self.positions, "m", "positions"), dtype=float)
        if positions.ndim != 2 or len(positions) < 2 or positions.shape[1] not in (2, 3):
            raise ValueError(
                "positions must have shape (antennas, 3) or (antennas, 2), with at least two "
                f"antennas, not {positions.shape}"
            )
        if not is_traced(positions) and not np.isfinite(positions).all():
            raise ValueError("positions must be finite")
        positions = xp.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
        assign(self, positions=positions, latitude=_angle(self.latitude, "latitude", np.pi / 2))

    @classmethod
    def from_geocentric(cls, xyz: ArrayLike) -> Layout:
        """From Earth-centred (ITRF) positions in metres, about the point below their mean."""
        stations = np.asarray(_in_unit(xyz, "m", "xyz"), dtype=float)
        if stations.ndim != 2 or len(stations) < 2 or stations.shape[1] != 3:
            raise ValueError(
                f"xyz must have shape (antennas, 3), with at least two, not {stations.shape}"
            )
        if not np.all(np.abs(np.linalg.norm(stations, axis=1) - EARTH_RADIUS) < 50e3):
            raise ValueError(
                "xyz must lie on the Earth's surface, in metres from its centre; "
                "for local positions, use Layout(positions, latitude)"
            )
        x, y, z = stations.mean(axis=0)
        squash = POLAR_RADIUS / EQUATORIAL_RADIUS
        longitude, latitude = np.arctan2(y, x), np.arctan2(z, squash**2 * np.hypot(x, y))
        east = np.array([-np.sin(longitude), np.cos(longitude), 0])
        up = np.array([*np.cos(latitude) * np.array([east[1], -east[0]]), np.sin(latitude)])
        ground = EQUATORIAL_RADIUS * up * [1, 1, squash**2] / np.linalg.norm(up * [1, 1, squash])
        return cls((stations - ground) @ np.stack([east, np.cross(up, east), up], axis=1), latitude)


def vla_like(size: float = 36e3) -> Layout:
    """27 antennas on a Y with power-law arms, at 34 degrees north.

    `size` is the longest baseline in metres. The VLA's A, B, C and D configurations are about
    36, 11, 3.4 and 1 km.
    """
    size = _scalar(size, "m", "size")
    require_positive(size=size)
    azimuth = np.radians([-5, 115, 236])[:, None]
    # The northern arm is a little shorter than the other two.
    distance = np.array([0.9, 1, 1])[:, None] * (np.arange(1, 10) / 9) ** 1.716
    sites = (distance * (np.sin(azimuth) + 1j * np.cos(azimuth))).ravel()
    sites = sites / np.abs(sites - sites[:, None]).max()
    return Layout(size * np.stack([sites.real, sites.imag], axis=1), np.radians(34.08))


def meerkat_like(seed: int = 0) -> Layout:
    """64 antennas at 31 degrees south: 70% in a Gaussian core 1 km wide, the rest out to 8 km."""
    rng = np.random.default_rng(seed)
    sites: list[complex] = []
    while len(sites) < 64:
        spread, inner, outer = (300, 0, 500) if len(sites) < 45 else (2000, 500, 4000)
        site = complex(*rng.normal(0, spread, 2))
        if inner <= abs(site) <= outer and all(abs(site - other) >= 29 for other in sites):
            sites.append(site)
    return Layout(np.stack([np.real(sites), np.imag(sites)], axis=1), np.radians(-30.71))


def vlbi_like(seed: int = 0, *, stations: int = 10, size: float = 8e6) -> Layout:
    """Stations on the globe around 34 degrees north, up to about `size` metres apart.

    As in the VLBA, a few cluster in the middle for short baselines, and the two most distant lie
    roughly east and west.
    """
    size = _scalar(size, "m", "size")
    require_positive(size=size)
    require_count("stations", stations, 2)
    if size > 2 * EARTH_RADIUS:
        raise ValueError(f"size must be at most the Earth's diameter, in metres, not {size}")
    rng = np.random.default_rng(seed)
    reach = np.append(np.geomspace(0.04, 0.7, stations - 2), [1, 1])
    arc = reach * np.arcsin(size / (2 * EARTH_RADIUS))
    # Steps of the golden angle keep any three stations from lining up.
    inland = rng.uniform(0, 2 * np.pi) + np.pi * (3 - np.sqrt(5)) * np.arange(stations - 2)
    azimuth = np.append(inland, [np.pi / 2, -np.pi / 2]) + rng.uniform(-0.2, 0.2, stations)
    directions = [np.sin(arc) * np.sin(azimuth), np.sin(arc) * np.cos(azimuth), np.cos(arc) - 1]
    return Layout(EARTH_RADIUS * np.stack(directions, axis=1), np.radians(34))


def tracks(
    layout: Layout,
    *,
    frequency: Any,
    declination: Any,
    hours: Any = 8.0,
    samples: int = 64,
    hour_angle: Any = 0.0,
    min_elevation: Any = MIN_ELEVATION,
) -> Array:
    """The (u, v, w) of every baseline at `samples` times, in wavelengths, with shape (M, 3).

    Rows run over times, then over antenna pairs i < j; a baseline is antenna j minus antenna i.
    With NumPy inputs the result is float64, and holds only the rows that are `visible`. If any
    input is a JAX array, as under `jit` or `grad`, shapes cannot depend on values: all rows are
    kept, and `visible` says which to give zero weight.

    Args:
        layout: the antennas.
        frequency: in hertz, or an astropy quantity.
        declination: of the phase centre. Angles are in radians, or astropy angles.
        hours: the length of the observation, in sidereal hours.
        samples: the number of equal integrations that it is cut into.
        hour_angle: of the source at the layout's origin, half-way through; zero is transit.
        min_elevation: the lowest that an antenna can point above its own horizon.
    """
    frequency = _scalar(frequency, "Hz", "frequency")
    require_positive(frequency=frequency)
    xp = _namespace(layout, frequency, declination, hours, hour_angle, min_elevation)
    axes = _uvw_axes(xp, layout.latitude, declination, hours, samples, hour_angle)
    first, second = np.triu_indices(len(layout.positions), 1)
    baselines = (layout.positions[second] - layout.positions[first]) * (frequency / LIGHT)
    uvw = _project(baselines, axes).reshape(-1, 3)
    keep = _both_see(xp, layout, axes, min_elevation)
    if not is_traced(keep) and not keep.any():
        raise ValueError(
            "the source never rises above min_elevation for two antennas at once in these hours: "
            f"its declination is {np.degrees(_scalar(declination, 'rad', 'declination')):.1f} "
            f"degrees, and the array's latitude {np.degrees(layout.latitude):.1f}"
        )
    return uvw[keep] if xp is np else uvw


def visible(
    layout: Layout,
    *,
    declination: Any,
    hours: Any = 8.0,
    samples: int = 64,
    hour_angle: Any = 0.0,
    min_elevation: Any = MIN_ELEVATION,
) -> Array:
    """For every time and baseline, in the order of `tracks`: do both antennas see the source?"""
    xp = _namespace(layout, declination, hours, hour_angle, min_elevation)
    axes = _uvw_axes(xp, layout.latitude, declination, hours, samples, hour_angle)
    return _both_see(xp, layout, axes, min_elevation)


def _uvw_axes(
    xp: ModuleType, latitude: Any, declination: Any, hours: Any, samples: int, hour_angle: Any
) -> Array:
    """The directions of u, v and w at each time, as rows of east, north and up: (samples, 3, 3)."""
    declination = _angle(declination, "declination", np.pi / 2)
    hours = _scalar(hours, "h", "hours")
    if not is_traced(hours) and not 0 <= hours < np.inf:
        raise ValueError(f"hours must be finite and not negative, not {hours}")
    require_count("samples", samples)
    elapsed = hours * ((np.arange(samples) + 0.5) / samples - 0.5)
    angle = (_angle(hour_angle, "hour_angle", 2 * np.pi) + elapsed * np.pi / 12)[:, None]

    east = xp.asarray([1.0, 0.0, 0.0])
    pole = xp.asarray([0, xp.cos(latitude), xp.sin(latitude)])
    meridian = xp.cross(east, pole)
    below_source = xp.cos(angle) * meridian - xp.sin(angle) * east  # on the celestial equator
    u = xp.sin(angle) * meridian + xp.cos(angle) * east
    v = xp.cos(declination) * pole - xp.sin(declination) * below_source
    w = xp.sin(declination) * pole + xp.cos(declination) * below_source
    return xp.stack([u, v, w], axis=1)


def _project(vectors: Array, axes: Array) -> Array:
    """Components of `vectors` along each time's axes; a matrix product would be TF32 on a GPU."""
    east, north, up = (vectors[:, k, None] * axes[:, None, :, k] for k in range(3))
    return east + north + up


def _both_see(xp: ModuleType, layout: Layout, axes: Array, min_elevation: Any) -> Array:
    # Each antenna's zenith points away from the centre of a sphere that touches the origin.
    zenith = layout.positions + np.array([0, 0, EARTH_RADIUS])
    height = _project(zenith, axes)[..., 2] / xp.linalg.norm(zenith, axis=1)
    sees = xp.arcsin(xp.clip(height, -1, 1)) >= _angle(min_elevation, "min_elevation", np.pi / 2)
    first, second = np.triu_indices(len(zenith), 1)
    return (sees[:, first] & sees[:, second]).ravel()


def _namespace(*inputs: Any) -> ModuleType:
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(inputs)) else np


def _in_unit(value: Any, unit: str, name: str) -> Any:
    """An astropy quantity as a number of `unit`; a plain number is taken to be one already."""
    if not hasattr(value, "to_value"):
        return value
    if not value.unit.is_equivalent(unit):
        raise ValueError(f"{name} must be in units that convert to {unit}, not '{value.unit}'")
    return value.to_value(unit)


def _scalar(value: Any, unit: str, name: str) -> Any:
    if np.ndim(value) != 0:
        raise ValueError(f"{name} must be a single number, not of shape {np.shape(value)}")
    value = _in_unit(value, unit, name)
    return value if isinstance(value, jax.Array) else float(value)


def _angle(value: Any, name: str, limit: float) -> Any:
    angle = _scalar(value, "rad", name)
    if not is_traced(angle) and not abs(float(angle)) <= limit * (1 + 1e-6):
        raise ValueError(
            f"{name} must be within {limit:.3f} radians of zero, not {value}; is it in degrees?"
        )
    return angle
