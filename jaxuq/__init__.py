"""Images with error bars that hold, from linear measurements."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxuq import metrics, networks
from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.calibrated import BandOffsets, BandScales, Calibrated, Guarantee
from jaxuq.calibration.rules import CRC, RCPS, images_needed
from jaxuq.core.protocols import (
    Denoiser,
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
from jaxuq.core.trained import Frozen, Trained
from jaxuq.defaults import reconstruct
from jaxuq.intervals.heads import GaussianHead, QuantileHead, ResidualHead, SoftmaxHead
from jaxuq.intervals.learned import LearnedBars
from jaxuq.intervals.summaries import Quantiles, Spread
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.blur import Blur
from jaxuq.operators.inpainting import Inpainting
from jaxuq.operators.linear import Linear
from jaxuq.operators.masked_fourier import MaskedFourier
from jaxuq.operators.nufft import NUFFT
from jaxuq.priors.gaussian import GaussianPrior
from jaxuq.priors.multiscale import MultiscalePrior
from jaxuq.priors.positive import Positive
from jaxuq.priors.wavelet import WaveletPrior
from jaxuq.reconstructors.admm import ADMM
from jaxuq.reconstructors.gunet import GUNet
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.plug_and_play import PnP
from jaxuq.reconstructors.post_processing import PostProcessing
from jaxuq.reconstructors.proximal import FISTA, ForwardBackward
from jaxuq.reconstructors.quasi_newton import LBFGS
from jaxuq.reconstructors.unrolled import UnrolledADMM, UnrolledForwardBackward
from jaxuq.samplers.bootstrap import Bootstrap
from jaxuq.samplers.critic import Critic
from jaxuq.samplers.gan import GAN, Mean
from jaxuq.samplers.generators import GUNetGenerator, UNetGenerator
from jaxuq.samplers.transforms import Flip, Shelf, Shift, Turn
from jaxuq.saving import load, save
from jaxuq.shipped import pretrained

if TYPE_CHECKING:
    from jaxuq import radio, testing
    from jaxuq import training as training


def __getattr__(name: str) -> Any:
    # On first use, since astropy takes as long to import as JAX.
    if name in ("radio", "testing", "training"):
        return importlib.import_module(f"jaxuq.{name}")
    raise AttributeError(f"module 'jaxuq' has no attribute {name!r}")


__all__ = [
    "ADMM",
    "CRC",
    "FISTA",
    "GAN",
    "LBFGS",
    "MAP",
    "NUFFT",
    "RCPS",
    "BandOffsets",
    "BandScales",
    "Blur",
    "Bootstrap",
    "Calibrated",
    "Compressed",
    "Critic",
    "Denoiser",
    "Draws",
    "Estimate",
    "Flip",
    "ForwardBackward",
    "Frozen",
    "GUNet",
    "GUNetGenerator",
    "GaussianHead",
    "GaussianPrior",
    "Guarantee",
    "Inpainting",
    "Interval",
    "LearnedBars",
    "Linear",
    "MaskedFourier",
    "Mean",
    "Measurements",
    "MethodFailed",
    "MultiscalePrior",
    "Observation",
    "Operator",
    "PnP",
    "Positive",
    "PostProcessing",
    "Prior",
    "ProximalPrior",
    "QuantileHead",
    "Quantiles",
    "Reconstructor",
    "ResidualHead",
    "Rule",
    "Sampler",
    "Shelf",
    "Shift",
    "SmoothPrior",
    "SoftmaxHead",
    "Spread",
    "Status",
    "Trained",
    "Turn",
    "UNetGenerator",
    "Uncertainty",
    "UnrolledADMM",
    "UnrolledForwardBackward",
    "WaveletPrior",
    "calibrate",
    "images_needed",
    "load",
    "metrics",
    "networks",
    "pretrained",
    "pytree",
    "radio",
    "reconstruct",
    "save",
    "static",
    "testing",
]
