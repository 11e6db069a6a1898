"""The visibilities on one grid, and the beam that goes with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxuq.operators.convolution import Convolution
from jaxuq.radio.beam import Beam, briggs_weighted


@dataclass(frozen=True)
class View:
    obs: Any
    weighted: Any  # with the weights that shape the PSF
    psf: np.ndarray
    beam: Beam
    restore: Convolution

    @classmethod
    def of(cls, vis: Any, size: int, cell: float, beam: Any, robust: float | None) -> View:
        shape = size, size
        weighted = obs = vis.observe(shape, cell)
        if robust is not None:
            weighted = briggs_weighted(vis, shape, cell, robust).observe(shape, cell)
        point = np.zeros(shape, obs.dtype)
        point[size // 2, size // 2] = 1
        psf = np.asarray(weighted.normal(point), float)
        beam = Beam.fit(psf, cell) if beam is None else Beam.of(beam)
        if not 0.99 * cell <= beam.minor <= beam.major <= size * cell:
            raise ValueError(f"a beam of {beam} must be wider than a pixel and fit in the image")
        return cls(
            obs, weighted, psf / psf[size // 2, size // 2], beam, beam.convolution(shape, cell)
        )
