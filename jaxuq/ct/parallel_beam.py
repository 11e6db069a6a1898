"""Parallel-beam projection, by the Fourier slice theorem."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import next_fast_len

from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, static
from jaxuq.ct.geometry import MAX_WIDTH, Beam, checked
from jaxuq.operators.nufft import NUFFT

ACCURACY = 1e-3  # of the NUFFT. Square pixels are a far coarser model of any object


@pytree
class ParallelBeam(Beam):
    """The mean line integral over each detector, through square pixels.

    The pixel at x = column - centre, y = centre - row falls at x cos + y sin. Each view is one
    slice of a NUFFT, out to twice the detector's Nyquist frequency. Sinograms are (angle,
    detector). Lengths are in any one unit, and the image is in its inverse.

    Args:
        angles: In radians. At 0 the detector runs with the columns.
        detectors: How many are in the row.
        pixel: The size of a pixel.
        spacing: Between detectors.
        axis: The detector's column behind the rotation axis, which passes through the image's
            centre. By default the middle one.
    """

    slices: NUFFT
    factors: Array  # the footprints of pixel and detector, and the shifts, at each frequency
    angles: Array
    axis: Array
    shape: tuple[int, ...] = static()
    detectors: int = static()
    pixel: float = static()
    spacing: float = static()

    def __init__(
        self,
        angles: Any,
        shape: tuple[int, int],
        detectors: int,
        *,
        pixel: float = 1.0,
        spacing: float = 1.0,
        axis: Any = None,
    ) -> None:
        fields = checked(angles, shape, detectors, axis, pixel=pixel, spacing=spacing)
        angles, (rows, columns), axis = fields["angles"], fields["shape"], fields["axis"]
        ratio, xp = pixel / spacing, jnp if is_traced(angles, axis) else np
        # The projection repeats with this period, which keeps its copies off the detector.
        reach = detectors if is_traced(axis) else max(float(axis), detectors - 1 - float(axis))
        period = max(math.ceil(ratio * math.hypot(rows, columns) / 2 + reach + 3), detectors)
        if period > 4 * MAX_WIDTH:
            raise ValueError(f"a pixel is {ratio:.3g} detectors wide; are both in one unit?")
        waves = np.arange(period := next_fast_len(period)) / period  # cycles a detector
        down = -xp.outer(xp.sin(angles), ratio * waves)
        across = xp.outer(xp.cos(angles), ratio * waves)
        shift = down * (1 - rows % 2) / 2 + across * (1 - columns % 2) / 2 + waves * axis
        footprint = xp.sinc(down) * xp.sinc(across) * np.sinc(waves) * np.where(waves > 0, 2, 1)
        factors = pixel * ratio / period * footprint * xp.exp(-2j * np.pi * shift)
        points = xp.stack([down, across], axis=-1).reshape(-1, 2)
        slices = NUFFT(2 * np.pi * (points - xp.round(points)), (rows, columns), ACCURACY)
        assign(self, **fields, slices=slices, factors=jnp.asarray(factors, complex))
        assign(self, angles=jnp.asarray(angles, float), axis=jnp.asarray(axis, float))
        assign(self, pixel=float(pixel), spacing=float(spacing))

    @property
    def ray_spacing(self) -> float:
        """The detectors' spacing, as seen at the axis."""
        return self.spacing

    @jax.jit
    def forward(self, x: Array) -> Array:
        spectra = self.factors * self.slices.forward(x).reshape(self.factors.shape)
        return jnp.fft.ifft(spectra, norm="forward").real[:, : self.detectors]

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        require_shape("the sinogram", y, (len(self.angles), self.detectors))
        spectra = self.factors.conj() * jnp.fft.fft(y, self.factors.shape[1])
        return self.slices.adjoint(spectra.ravel())
