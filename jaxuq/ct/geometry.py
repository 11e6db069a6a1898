"""What the parallel and the fan beam share. The conventions are ASTRA's."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import as_shape, require_count, require_plane
from jaxuq.core.pytree import is_traced, require_positive

MOST_TURNS = 2.01  # angles that span more are taken for degrees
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

    def forward(self, x: Array) -> Array:
        raise NotImplementedError

    def adjoint(self, y: Array) -> Array:
        raise NotImplementedError

    def spectrum(self, weight: Array) -> Array:
        """From the response to the central pixel, with each view's mean weight."""
        centre = tuple(n // 2 for n in self.shape)
        point = jnp.zeros(self.shape, weight.dtype).at[centre].set(1)
        response = self.adjoint(weight.mean(axis=1, keepdims=True) * self.forward(point))
        rows, columns = (1 - np.abs(np.arange(n) - n // 2) / (n // 2 + 1) for n in self.shape)
        tapered = response * rows[:, None].astype(weight.dtype) * columns.astype(weight.dtype)
        return jnp.abs(jnp.fft.fft2(jnp.fft.ifftshift(tapered)).real)


def checked(angles: Any, shape: Any, detectors: int, axis: Any, **lengths: Any) -> dict[str, Any]:
    """The fields of a `Beam`, or an error that says what is wrong with them."""
    require_plane(shape := as_shape(shape), "CT")
    require_count("detectors", detectors)
    require_positive(**lengths)
    if max(*shape, detectors) > MAX_WIDTH:
        raise ValueError(f"the image and the detector may be at most {MAX_WIDTH} pixels wide")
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
    axis = (detectors - 1) / 2 if axis is None else axis
    if not is_traced(axis) and not -0.5 <= axis <= detectors - 0.5:
        raise ValueError(f"axis must be a column of the detector, 0 to {detectors - 1}, not {axis}")
    return {"angles": angles, "shape": shape, "detectors": int(detectors), "axis": axis}
