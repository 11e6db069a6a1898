"""Find the rotation axis from the sinogram."""

from typing import Any

import numpy as np
from scipy import ndimage, optimize

from jaxuq.ct.geometry import checked_angles

EDGE = 0.02  # of the detector at each end, which is air unless the object is too wide
AIR = 0.1  # of the typical peak
LEAST_SPAN = np.radians(100)  # under it, a moved axis is too like a moved object to be found
MOST_VIEWS = 64


def find_axis(sinogram: Any, angles: Any, *, fan_step: float = 0.0) -> float:
    """The detector's column behind the rotation axis.

    In a parallel beam, the centroids of a whole object's views move on a sinusoid about it. In a
    fan, whose `fan_step` is the detector spacing over its distance from the source, or if the
    object overhangs the detector, it is where opposite rays agree best. If the scan allows neither,
    it is the central column.
    """
    views, angles = np.asarray(sinogram, float), checked_angles(angles)
    if views.ndim != 2 or len(views) != len(angles) or not np.isfinite(views).all():
        raise ValueError("the sinogram must be (angle, detector), and hold no NaN or infinity")
    ends = max(1, int(EDGE * views.shape[1]))
    air = views[:, :ends].mean(axis=1), views[:, -ends:].mean(axis=1)
    is_whole = np.percentile(air, 90) < AIR * np.median(views.max(axis=1))
    if not fan_step and is_whole and len(angles) > 3 and _span(angles) >= LEAST_SPAN:
        return _by_centroids(views - np.median(air), angles)
    return _by_opposites(views, angles, fan_step)


def _span(angles: np.ndarray) -> float:
    ordered = np.sort(angles % (2 * np.pi))
    return 2 * np.pi - np.diff(ordered, append=ordered[0] + 2 * np.pi).max()


def _by_centroids(views: np.ndarray, angles: np.ndarray) -> float:
    # Columns that only ever see air would add their noise, with the longest lever.
    shadow = ndimage.uniform_filter(views, (1, 5)).max(axis=0)
    first, last = np.flatnonzero(shadow >= AIR * shadow.max())[[0, -1]]
    columns, margin = np.arange(views.shape[1]), 3 + 0.05 * (last - first)
    views = views * (columns >= first - margin) * (columns <= last + margin)
    basis = np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], axis=1)
    return float(np.linalg.lstsq(basis * views.sum(axis=1)[:, None], views @ columns)[0][0])


def _by_opposites(views: np.ndarray, angles: np.ndarray, fan_step: float) -> float:
    count = views.shape[1]
    turns, index = np.unique(angles % (2 * np.pi), return_index=True)
    views, columns = ndimage.gaussian_filter1d(views[index], 1, axis=1), np.arange(count)
    step = np.median(np.diff(turns)) if len(turns) > 1 else 0
    around = np.concatenate([turns - 2 * np.pi, turns, turns + 2 * np.pi])

    def opposite(rows: np.ndarray, axis: float) -> tuple[np.ndarray, np.ndarray]:
        """For each ray of these views, the row of its opposite, and whether that was measured."""
        fan = np.arctan((columns - axis) * fan_step)
        wanted = (turns[rows, None] + np.pi - 2 * fan) % (2 * np.pi)
        place = np.interp(wanted, around, np.arange(len(around)))
        is_near = np.abs(around[np.rint(place).astype(int)] - wanted) <= 1.1 * step
        is_gap = np.diff(around, append=np.inf)[place.astype(int)] > 1.5 * step
        return np.where(is_gap, np.rint(place), place) - len(turns), is_near

    rows = np.arange(len(turns))
    rows = rows[opposite(rows, (count - 1) / 2)[1].mean(axis=1) > 0.3]
    if not len(rows):
        return (count - 1) / 2
    rows = rows[:: -(-len(rows) // MOST_VIEWS)]

    def disagreement(axis: float) -> float:
        (others, is_near), mirrored = opposite(rows, axis), 2 * axis - columns
        places = np.broadcast_arrays(others, mirrored)
        seen = ndimage.map_coordinates(views, places, order=1, mode="grid-wrap")
        shared = is_near & (mirrored >= 0) & (mirrored <= count - 1)
        a, b = views[rows][shared], seen[shared]
        return np.mean((a - b) ** 2) / (a.var() + b.var()) if a.size and a.var() else np.inf

    tried = np.linspace(0.1 * count, 0.9 * count - 1, min(count, 200))
    best, reach = tried[np.argmin([*map(disagreement, tried)])], np.ptp(tried[:2])
    bounds = best - reach, best + reach
    return float(optimize.minimize_scalar(disagreement, bounds=bounds, options={"xatol": 0.01}).x)
