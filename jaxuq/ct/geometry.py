"""What the parallel and the fan beam share. The conventions are ASTRA's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import divide, frequencies
from jaxuq.core.checks import as_shape, require_count, require_plane, require_positive
from jaxuq.core.pytree import is_traced

MOST_TURNS = 2.01  # angles that span more are taken for degrees
GAP = 1.5  # times the next widest: a gap between views that is where the scan ends
MAX_WIDTH = 16384  # pixels and detectors


class Beam:
    """Sinograms are (angle, detector), and hold line integrals of the image.

    At angle 0 the detector runs with the columns. Lengths are in any one unit, and the image is
    in its inverse. `axis` is the detector's column behind the rotation axis, which passes through
    the image's centre.
    """

    angles: Array
    shape: tuple[int, ...]
    detectors: int
    axis: Array
    pixel: Any
    spacing: Any

    @property
    def ray_spacing(self) -> Any:
        """The detectors' spacing, as seen at the axis."""
        raise NotImplementedError

    @property
    @jax.jit
    def share_of_angles(self) -> Array:
        """Of half a turn. It is under 1 if a wedge has no views."""
        return arcs(self.angles, np.pi)[0].sum() / np.pi

    def coarser(self, data: Array, weight: Array) -> tuple[Any, Array, Array]:
        """The beam, sinogram and weights for pixels and detectors twice as wide.

        A pair keeps the mean of its weights, since such pixels are also a worse model.
        """
        shape, detectors = tuple(-(-n // 2) for n in self.shape), self.detectors // 2
        pairs = lambda values: values[:, : 2 * detectors].reshape(len(values), -1, 2).sum(2)
        axis = min(max(float(self.axis) / 2 - 0.25, -0.5), detectors - 0.5)
        lengths = {"pixel": 2 * float(self.pixel), "spacing": 2 * float(self.spacing)}
        lengths |= {
            name: float(vars(self)[name]) for name in ("source", "detector") if name in vars(self)
        }
        kind: Any = type(self)
        beam = kind(self.angles, shape, detectors, axis=axis, **lengths)
        return beam, divide(pairs(weight * data), pairs(weight)), pairs(weight) / 2

    def spectrum(self, weight: Array) -> Array:
        """1 / frequency, as if the views were spread over all angles.

        One that knew the gaps between views would let a solver fill them with streaks. So would the
        full slope where a whole wedge is missing, and there it is flattened.
        """
        down, across = frequencies(self.shape)
        radius = jnp.maximum(jnp.hypot(down, across), 1 / (3 * max(self.shape)))
        width = self.ray_spacing / self.pixel
        footprint = jnp.sinc(down) * jnp.sinc(across) / (1 + 1.6 * (radius * width) ** 2)
        falling, share = footprint**2 / (np.pi * radius), self.share_of_angles
        flattened = falling ** ((1 + share**4) / 2)
        scale = weight.mean(axis=1).sum() * self.pixel**2 / width
        return scale * falling.mean() * flattened / flattened.mean()


def arcs(angles: Array, period: float) -> tuple[Array, Array, Array]:
    """The arc that each view stands for, and where the whole scan starts and how far it goes."""
    order = jnp.argsort(angles % period)
    ordered = angles[order] % period
    gaps = jnp.diff(ordered, append=ordered[0] + period)
    widest = gaps.argmax()
    others = gaps.at[widest].set(0).max()
    is_open = (gaps[widest] > GAP * others) & (others > 0)
    gaps = gaps.at[widest].set(jnp.where(is_open, others, gaps[widest]))
    each = jnp.zeros_like(gaps).at[order].set((gaps + jnp.roll(gaps, 1)) / 2)
    start = jnp.roll(ordered, -1)[widest] - gaps[widest] / 2
    return each, start, jnp.where(is_open, gaps.sum(), jnp.inf)


def checked_angles(angles: Any) -> Any:
    if hasattr(angles, "unit"):
        angles = angles.to_value("rad")
    if np.ndim(angles) != 1 or not len(angles):
        raise ValueError(f"angles must be a list with one for each view, not {np.shape(angles)}")
    if not is_traced(angles):
        angles = np.asarray(angles, float)
        if not np.isfinite(angles).all():
            raise ValueError("the angles hold NaN or infinity")
        if (span := np.ptp(angles)) > MOST_TURNS * 2 * np.pi:
            raise ValueError(
                f"the angles span {span:.4g}, so they look like degrees; give radians, and for "
                "more than two turns, modulo 2 pi"
            )
    return angles


def checked(angles: Any, shape: Any, detectors: int, axis: Any, **lengths: Any) -> dict[str, Any]:
    """The fields of a `Beam`, or an error that says what is wrong with them."""
    require_plane(shape := as_shape(shape), "CT")
    require_count("detectors", detectors)
    require_positive(**lengths)
    if max(*shape, detectors) > MAX_WIDTH:
        raise ValueError(f"the image and the detector may be at most {MAX_WIDTH} pixels wide")
    axis = (detectors - 1) / 2 if axis is None else axis
    if not is_traced(axis) and not -0.5 <= axis <= detectors - 0.5:
        raise ValueError(f"axis must be a column of the detector, 0 to {detectors - 1}, not {axis}")
    angles = checked_angles(angles)
    return {"angles": angles, "shape": shape, "detectors": int(detectors), "axis": axis}
