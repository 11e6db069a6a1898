"""Images with error bars that hold, from linear measurements."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.calibrated import Calibrated, Guarantee
from jaxuq.calibration.rules import CRC, RCPS, images_needed
from jaxuq.core.protocols import (
    Observation,
    Operator,
    Prior,
    ProximalPrior,
    Reconstructor,
    Rule,
    Sampler,
    SmoothPrior,
    Uncertainty,
)
from jaxuq.core.pytree import pytree, static
from jaxuq.core.results import Draws, Estimate, Interval
from jaxuq.core.status import MethodFailed, Status
from jaxuq.defaults import reconstruct
from jaxuq.intervals.summaries import Quantiles, Spread
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.linear import Linear
from jaxuq.operators.masked_fourier import MaskedFourier
from jaxuq.operators.nufft import NUFFT
from jaxuq.priors.gaussian import GaussianPrior
from jaxuq.priors.multiscale import MultiscalePrior
from jaxuq.priors.positive import Positive
from jaxuq.priors.wavelet import WaveletPrior
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.proximal import FISTA, ForwardBackward
from jaxuq.reconstructors.quasi_newton import LBFGS
from jaxuq.samplers.bootstrap import Bootstrap
from jaxuq.samplers.transforms import Flip, Shelf, Shift, Turn

if TYPE_CHECKING:
    from jaxuq import radio, testing


def __getattr__(name: str) -> Any:
    # On first use, since astropy takes as long to import as JAX.
    if name in ("radio", "testing"):
        return importlib.import_module(f"jaxuq.{name}")
    raise AttributeError(f"module 'jaxuq' has no attribute {name!r}")


__all__ = [
    "CRC",
    "FISTA",
    "LBFGS",
    "MAP",
    "NUFFT",
    "RCPS",
    "Bootstrap",
    "Calibrated",
    "Compressed",
    "Draws",
    "Estimate",
    "Flip",
    "ForwardBackward",
    "GaussianPrior",
    "Guarantee",
    "Interval",
    "Linear",
    "MaskedFourier",
    "Measurements",
    "MethodFailed",
    "MultiscalePrior",
    "Observation",
    "Operator",
    "Positive",
    "Prior",
    "ProximalPrior",
    "Quantiles",
    "Reconstructor",
    "Rule",
    "Sampler",
    "Shelf",
    "Shift",
    "SmoothPrior",
    "Spread",
    "Status",
    "Turn",
    "Uncertainty",
    "WaveletPrior",
    "calibrate",
    "images_needed",
    "pytree",
    "radio",
    "reconstruct",
    "static",
    "testing",
]
