"""Images with error bars that hold, from linear measurements."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxuq import metrics, networks, parallel, targets
from jaxuq.calibrated_image import CalibratedImage
from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.calibrated import BandOffsets, BandScales, Calibrated, Guarantee
from jaxuq.calibration.cases import Case, Simulations
from jaxuq.calibration.rules import (
    CRC,
    RCPS,
    Simultaneous,
    SplitConformal,
    conformal_p_value,
    images_needed,
)
from jaxuq.core.protocols import (
    AnalysisPrior,
    Denoiser,
    LocalPrior,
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
from jaxuq.credible.local import LocalCredible, local_intervals
from jaxuq.credible.pixel_errors import PixelErrors, pixel_errors
from jaxuq.credible.region import Region, credible_region
from jaxuq.credible.structure import Verdict, structure_test
from jaxuq.defaults import reconstruct
from jaxuq.intervals.heads import GaussianHead, QuantileHead, ResidualHead, SoftmaxHead
from jaxuq.intervals.learned import LearnedBars
from jaxuq.intervals.summaries import Quantiles, Spread
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.attenuated import Attenuated
from jaxuq.operators.blur import Blur
from jaxuq.operators.inpainting import Inpainting
from jaxuq.operators.linear import Linear
from jaxuq.operators.masked_fourier import MaskedFourier
from jaxuq.operators.nonlinear import Nonlinear
from jaxuq.operators.nufft import NUFFT
from jaxuq.operators.w_stack import WStack
from jaxuq.priors.edges import EdgePrior
from jaxuq.priors.gaussian import GaussianPrior
from jaxuq.priors.input_convex import InputConvexNetwork
from jaxuq.priors.learned_ridge import LearnedRidge
from jaxuq.priors.multiscale import MultiscalePrior
from jaxuq.priors.positive import Positive
from jaxuq.priors.ridge import RidgePrior
from jaxuq.priors.total_variation import TotalVariation
from jaxuq.priors.wavelet import WaveletPrior
from jaxuq.reconstructors.admm import ADMM
from jaxuq.reconstructors.gunet import GUNet
from jaxuq.reconstructors.major_cycles import MajorCycles
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.plug_and_play import PnP
from jaxuq.reconstructors.post_processing import PostProcessing
from jaxuq.reconstructors.primal_dual import PrimalDual
from jaxuq.reconstructors.proximal import FISTA, ForwardBackward
from jaxuq.reconstructors.quasi_newton import LBFGS
from jaxuq.reconstructors.unrolled import UnrolledADMM, UnrolledForwardBackward
from jaxuq.reconstructors.wiener_unet import WienerUNet
from jaxuq.samplers.bootstrap import Bootstrap
from jaxuq.samplers.critic import Critic
from jaxuq.samplers.devices import AcrossDevices
from jaxuq.samplers.diffusion.guidance import DPS, AnnealedLangevin, MomentMatching, SplitGibbs
from jaxuq.samplers.diffusion.sampler import Diffusion, sample_prior
from jaxuq.samplers.empirical_bayes import Tuned, empirical_bayes
from jaxuq.samplers.gan import GAN, Mean
from jaxuq.samplers.gaussian import GaussianPosterior
from jaxuq.samplers.generators import GUNetGenerator, UNetGenerator, WienerGenerator
from jaxuq.samplers.langevin.samplers import MYULA, SKROCK, ULA, PnPULA, ProximalMALA
from jaxuq.samplers.moments import Chains
from jaxuq.samplers.nested import Evidence, evidence
from jaxuq.samplers.transforms import Flip, Rotate, Shelf, Shift, Turn
from jaxuq.saving import load, save
from jaxuq.shipped import pretrained
from jaxuq.trust.ball import Ball, BallScale, calibrate_ball
from jaxuq.trust.coverage import check_coverage
from jaxuq.trust.curves import Curve, Report
from jaxuq.trust.drift import DriftTest, drift_test
from jaxuq.trust.pixel_offsets import PixelOffsets, k_rcps
from jaxuq.trust.predictions import Correction, Predictions

if TYPE_CHECKING:
    from jaxuq import ct, lensing, mri, radio, testing
    from jaxuq import numpyro as numpyro
    from jaxuq import training as training


def __getattr__(name: str) -> Any:
    # On first use, since astropy takes as long to import as JAX.
    if name in ("ct", "lensing", "mri", "numpyro", "radio", "testing", "training"):
        return importlib.import_module(f"jaxuq.{name}")
    raise AttributeError(f"module 'jaxuq' has no attribute {name!r}")


__all__ = [
    "ADMM",
    "CRC",
    "DPS",
    "FISTA",
    "GAN",
    "LBFGS",
    "MAP",
    "MYULA",
    "NUFFT",
    "RCPS",
    "SKROCK",
    "ULA",
    "AcrossDevices",
    "AnalysisPrior",
    "AnnealedLangevin",
    "Attenuated",
    "Ball",
    "BallScale",
    "BandOffsets",
    "BandScales",
    "Blur",
    "Bootstrap",
    "Calibrated",
    "CalibratedImage",
    "Case",
    "Chains",
    "Compressed",
    "Correction",
    "Critic",
    "Curve",
    "Denoiser",
    "Diffusion",
    "Draws",
    "DriftTest",
    "EdgePrior",
    "Estimate",
    "Evidence",
    "Flip",
    "ForwardBackward",
    "Frozen",
    "GUNet",
    "GUNetGenerator",
    "GaussianHead",
    "GaussianPosterior",
    "GaussianPrior",
    "Guarantee",
    "Inpainting",
    "InputConvexNetwork",
    "Interval",
    "LearnedBars",
    "LearnedRidge",
    "Linear",
    "LocalCredible",
    "LocalPrior",
    "MajorCycles",
    "MaskedFourier",
    "Mean",
    "Measurements",
    "MethodFailed",
    "MomentMatching",
    "MultiscalePrior",
    "Nonlinear",
    "Observation",
    "Operator",
    "PixelErrors",
    "PixelOffsets",
    "PnP",
    "PnPULA",
    "Positive",
    "PostProcessing",
    "Predictions",
    "PrimalDual",
    "Prior",
    "ProximalMALA",
    "ProximalPrior",
    "QuantileHead",
    "Quantiles",
    "Reconstructor",
    "Region",
    "Report",
    "ResidualHead",
    "RidgePrior",
    "Rotate",
    "Rule",
    "Sampler",
    "Shelf",
    "Shift",
    "Simulations",
    "Simultaneous",
    "SmoothPrior",
    "SoftmaxHead",
    "SplitConformal",
    "SplitGibbs",
    "Spread",
    "Status",
    "TotalVariation",
    "Trained",
    "Tuned",
    "Turn",
    "UNetGenerator",
    "Uncertainty",
    "UnrolledADMM",
    "UnrolledForwardBackward",
    "Verdict",
    "WStack",
    "WaveletPrior",
    "WienerGenerator",
    "WienerUNet",
    "calibrate",
    "calibrate_ball",
    "check_coverage",
    "conformal_p_value",
    "credible_region",
    "ct",
    "drift_test",
    "empirical_bayes",
    "evidence",
    "images_needed",
    "k_rcps",
    "lensing",
    "load",
    "local_intervals",
    "metrics",
    "mri",
    "networks",
    "parallel",
    "pixel_errors",
    "pretrained",
    "pytree",
    "radio",
    "reconstruct",
    "sample_prior",
    "save",
    "static",
    "structure_test",
    "targets",
    "testing",
]
