"""The restoring beam, and the weights that shape it."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import ndimage, optimize
from scipy.fft import next_fast_len

from jaxuq.core.angles import format_angle, radians
from jaxuq.operators.convolution import Convolution

FWHM = math.sqrt(8 * math.log(2))  # of a Gaussian of SD 1
MAIN_LOBE = 0.35  # the fit takes the PSF above this


@dataclass(frozen=True)
class Beam:
    """A Gaussian of unit peak: full widths at half maximum, and the major axis's angle.

    They are stored in radians. The position angle runs from north through east.
    """

    major: float
    minor: float
    angle: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update({k: float(radians(v, f"the beam's {k}")) for k, v in vars(self).items()})
        if not (0 < self.minor <= self.major < math.inf and math.isfinite(self.angle)):
            raise ValueError("a beam's widths must be positive, with the major axis first")

    @classmethod
    def of(cls, beam: Any) -> Beam:
        """From one angle, or (major, minor[, angle]), or text such as "1.2mas,0.5mas,-10deg"."""
        if isinstance(beam, Beam):
            return beam
        parts = beam.split(",") if isinstance(beam, str) else beam
        parts = parts if isinstance(parts, list | tuple) or np.ndim(parts) else [parts]
        if not 1 <= len(parts) <= 3:
            raise ValueError(f"beam must be SIZE or MAJOR,MINOR or MAJOR,MINOR,ANGLE, not {beam!r}")
        return cls(*(list(parts) * 2 if len(parts) == 1 else parts))

    @classmethod
    def fit(cls, psf: np.ndarray, cell: float) -> Beam:
        """The least-squares fit to the main lobe of a PSF that peaks at index N // 2."""
        center = tuple(n // 2 for n in psf.shape)
        labels = ndimage.label(psf > MAIN_LOBE * psf[center], np.ones((3, 3)))[0]
        lobe = labels == labels[center]
        if lobe[[0, -1]].any() or lobe[:, [0, -1]].any():
            raise ValueError(
                "the beam does not fit in the image: use a larger size or cell, or give a beam"
            )
        # A lobe of very few pixels needs its neighbours to fix three numbers.
        lobe[center[0] - 1 : center[0] + 2, center[1] - 1 : center[1] + 2] = True
        offsets = np.argwhere(lobe) - center

        def root(p: np.ndarray) -> np.ndarray:
            return np.array([[p[0], p[1]], [0, p[2]]])

        model = lambda p: np.exp(-np.sum((offsets @ root(p).T) ** 2, axis=1) / 2)
        start = np.array([1, 0, 1]) * math.sqrt(6 / lobe.sum())
        best = root(optimize.least_squares(lambda p: model(p) - psf[lobe] / psf[center], start).x)
        precisions, axes = np.linalg.eigh(best.T @ best)
        major, minor = FWHM * cell / np.sqrt(precisions)
        north, west = axes[:, 0]
        angle = (math.atan2(-west, north) + math.pi / 2) % math.pi - math.pi / 2
        return cls(float(major), float(minor), angle)

    def convolution(self, shape: tuple[int, int], cell: Any) -> Convolution:
        """The function that takes an image from Jy/pixel to Jy/beam."""
        cell = radians(cell, "cell")
        grid = [2 * next_fast_len(n, real=True) for n in shape]
        north, west = np.meshgrid(*(np.fft.fftfreq(n) * n * cell for n in grid), indexing="ij")
        along = north * math.cos(self.angle) - west * math.sin(self.angle)
        across = north * math.sin(self.angle) + west * math.cos(self.angle)
        kernel = np.exp(-(FWHM**2) / 2 * ((along / self.major) ** 2 + (across / self.minor) ** 2))
        return Convolution.of(jnp.asarray(kernel), shape)

    def pixels(self, cell: Any) -> float:
        """Its area: the sum of the restored image of 1 Jy."""
        return 2 * math.pi * self.major * self.minor / (FWHM * radians(cell, "cell")) ** 2

    def noise_gain(self, cell: Any) -> float:
        """The rms that `convolution` makes of white noise of rms 1."""
        return math.sqrt(max(self.pixels(cell) / 2, 1))

    def __str__(self) -> str:
        widths = f"{format_angle(self.major)} x {format_angle(self.minor)}"
        return f"{widths} at {math.degrees(self.angle):.0f}deg"


def briggs_weighted(vis: Any, shape: tuple[int, int], cell: float, robust: float) -> Any:
    """With weights from nearly uniform (`robust` -2) to nearly natural (2), after Briggs (1995).

    They shape the beam only. In the likelihood they would misstate the noise.
    """
    if not -5 <= robust <= 5:
        raise ValueError(f"robust must be between -5 and 5, not {robust}")

    def index(part: Any, sign: int = 1) -> Any:
        cells = np.rint(sign * part.points(cell) / (2 * np.pi) * shape).astype(int)
        return np.ravel_multi_index(tuple(cells.T), shape, mode="wrap")

    density = np.zeros(math.prod(shape))
    for part in vis.parts():
        for sign in (1, -1):
            np.add.at(density, index(part, sign), part.weight)
    density /= density.max()
    crowding = density * (5 * 10**-robust) ** 2 * density.sum() / np.sum(density**2)
    return vis.map(lambda part: part.scaled(1, 1 / (1 + crowding[index(part)])))
