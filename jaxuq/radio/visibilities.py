"""Stokes I visibilities, and the observation of a grid of sky through them."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxuq.core.angles import format_angle, radians
from jaxuq.core.arrays import as_shape
from jaxuq.core.pytree import assign, is_traced, pytree, static
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.nufft import NUFFT
from jaxuq.radio.header import Header

MAX_W_PHASE = 0.1  # radians, at the image's corner


@pytree
class Visibilities:
    """V = sum of I exp(+2 pi i (u l + v m + w (n - 1))), with l east, m north and I in Jy/pixel.

    `uvw` is (M, 3) in wavelengths, `data` is in Jy, and `weight` is 1 / variance of each real
    component. Flagged (weight <= 0) and non-finite samples are dropped, unless JAX is tracing.
    `phase_center` is right ascension and declination in radians.
    """

    uvw: Any
    data: Any
    weight: Any
    phase_center: tuple[float, float] | None = static()
    header: Header = static()

    def __init__(
        self,
        uvw: Any,
        data: Any,
        weight: Any,
        phase_center: tuple[float, float] | None = None,
        header: Header | None = None,
    ) -> None:
        count = np.shape(data)
        if len(count) != 1 or np.shape(uvw) != (*count, 3) or np.shape(weight) not in (count, ()):
            raise ValueError(
                "uvw, data and weight must have shapes (M, 3), (M,) and (M,) or (), not "
                f"{np.shape(uvw)}, {count} and {np.shape(weight)}"
            )
        if not is_traced(uvw, data, weight):
            uvw, data = np.asarray(uvw, float), np.asarray(data, complex)
            weight = np.broadcast_to(np.asarray(weight, float), count)
            good = np.isfinite(uvw).all(axis=1) & np.isfinite(data) & np.isfinite(weight)
            good &= weight > 0
            if not good.any():
                raise ValueError("no visibility is left: all are flagged or not finite")
            if not good.all():
                uvw, data, weight = uvw[good], data[good], weight[good]
        if phase_center is not None:
            ra, dec = (float(radians(angle, "phase_center")) for angle in phase_center)
            if not (np.isfinite(ra) and abs(dec) <= np.pi / 2):
                raise ValueError(f"phase_center must be (ra, dec) in radians, not {phase_center}")
            phase_center = ra, dec
        assign(self, uvw=uvw, data=data, weight=weight)
        assign(self, phase_center=phase_center, header=header or Header())

    def observe(self, shape: tuple[int, ...], cell: Any) -> Measurements:
        """The Measurements of an image with square pixels of `cell`, in radians or as an angle.

        The image is in FITS order: rows run north and columns west, and the phase centre is at
        index N // 2.

        Raises:
            ValueError: The cell is too coarse for the baselines, or the field is so wide that the
                w-term matters.
        """
        shape, cell = as_shape(shape), radians(cell, "cell")
        if len(shape) != 2:
            raise ValueError(f"shape must be rows and columns, not {shape}")
        if not is_traced(self.uvw, self.weight, cell):
            self._check_grid(shape, float(cell))
        operator = NUFFT(self.points(cell), shape)
        return Measurements(operator, self.data, self.weight, nonnegative=True)

    def points(self, cell: Any) -> Any:
        """The baselines in radians per pixel, along rows and columns."""
        xp: Any = jnp if is_traced(self.uvw, cell) else np
        uvw = xp.asarray(self.uvw)
        return 2 * np.pi * xp.asarray(cell) * xp.stack([-uvw[:, 1], uvw[:, 0]], axis=1)

    def coarsest_cell(self) -> float:
        """The largest cell, in radians, on which no baseline aliases."""
        reach = float(np.abs(self.uvw[:, :2]).max())
        if reach == 0:
            raise ValueError("every baseline has zero length, so there is nothing to image")
        return 0.5 / reach

    def widest_field(self) -> float:
        """The side, in radians, of the widest square field in which the w-term does not matter."""
        drop = min(MAX_W_PHASE / (2 * np.pi) / max(np.abs(self.uvw[:, 2]).max(), 1e-30), 1)
        return float(np.sqrt(2 * drop * (2 - drop)))  # 1 - n = drop at the corner

    def _check_grid(self, shape: tuple[int, ...], cell: float) -> None:
        if not 0 < cell < np.inf:
            raise ValueError(f"cell must be a positive angle, not {cell}")
        if cell > self.coarsest_cell() * (1 + 1e-6):
            raise ValueError(
                f"a cell of {format_angle(cell)} is too coarse for the longest baseline, which "
                f"would alias; use at most {format_angle(self.coarsest_cell() * 0.995)}"
            )
        field = cell * np.sqrt(np.mean(np.square(shape)))
        # Where every w is zero the transform is exact, however wide the grid.
        if field > self.widest_field() and np.any(self.uvw[:, 2]):
            raise ValueError(
                f"a field of {format_angle(field)} is wide enough for the w-term to matter, which "
                f"is not supported; use at most {format_angle(self.widest_field() * 0.995)}"
            )
