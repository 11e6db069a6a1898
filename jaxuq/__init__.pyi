from . import (
    ct as ct,
    lensing as lensing,
    metrics as metrics,
    mri as mri,
    networks as networks,
    numpyro as numpyro,
    parallel as parallel,
    plot as plot,
    radio as radio,
    targets as targets,
    testing as testing,
    training as training,
)
from .calibrated_image import CalibratedImage as CalibratedImage
from .calibration.calibrate import calibrate as calibrate
from .calibration.calibrated import (
    BandOffsets as BandOffsets,
    BandScales as BandScales,
    Calibrated as Calibrated,
    Guarantee as Guarantee,
)
from .calibration.cases import Case as Case, Simulations as Simulations
from .calibration.rules import (
    CRC as CRC,
    RCPS as RCPS,
    Simultaneous as Simultaneous,
    SplitConformal as SplitConformal,
    conformal_p_value as conformal_p_value,
    images_needed as images_needed,
)
from .core.protocols import (
    AnalysisPrior as AnalysisPrior,
    Denoiser as Denoiser,
    LocalPrior as LocalPrior,
    Observation as Observation,
    Operator as Operator,
    Prior as Prior,
    ProximalPrior as ProximalPrior,
    Reconstructor as Reconstructor,
    Rule as Rule,
    Sampler as Sampler,
    SmoothPrior as SmoothPrior,
    Uncertainty as Uncertainty,
    dirty_image as dirty_image,
)
from .core.pytree import pytree as pytree, static as static
from .core.results import Draws as Draws, Estimate as Estimate, Interval as Interval
from .core.status import MethodFailed as MethodFailed, Status as Status
from .core.trained import Frozen as Frozen, Trained as Trained
from .credible.local import LocalCredible as LocalCredible, local_intervals as local_intervals
from .credible.pixel_errors import PixelErrors as PixelErrors, pixel_errors as pixel_errors
from .credible.region import Region as Region, credible_region as credible_region
from .credible.structure import Verdict as Verdict, structure_test as structure_test
from .defaults import reconstruct as reconstruct
from .intervals.heads import (
    GaussianHead as GaussianHead,
    QuantileHead as QuantileHead,
    ResidualHead as ResidualHead,
    SoftmaxHead as SoftmaxHead,
)
from .intervals.learned import LearnedBars as LearnedBars
from .intervals.summaries import Quantiles as Quantiles, Spread as Spread
from .job import image as image
from .observations.compressed import Compressed as Compressed
from .observations.measurements import Measurements as Measurements
from .operators.attenuated import Attenuated as Attenuated
from .operators.blur import Blur as Blur
from .operators.inpainting import Inpainting as Inpainting
from .operators.linear import Linear as Linear
from .operators.masked_fourier import MaskedFourier as MaskedFourier
from .operators.nonlinear import Nonlinear as Nonlinear
from .operators.nufft import NUFFT as NUFFT
from .operators.w_stack import WStack as WStack
from .priors.edges import EdgePrior as EdgePrior
from .priors.gaussian import GaussianPrior as GaussianPrior
from .priors.input_convex import InputConvexNetwork as InputConvexNetwork
from .priors.learned_ridge import LearnedRidge as LearnedRidge
from .priors.multiscale import MultiscalePrior as MultiscalePrior
from .priors.positive import Positive as Positive
from .priors.ridge import RidgePrior as RidgePrior
from .priors.total_variation import TotalVariation as TotalVariation
from .priors.wavelet import WaveletPrior as WaveletPrior
from .reconstructors.admm import ADMM as ADMM
from .reconstructors.gunet import GUNet as GUNet
from .reconstructors.major_cycles import MajorCycles as MajorCycles
from .reconstructors.map import MAP as MAP
from .reconstructors.plug_and_play import PnP as PnP
from .reconstructors.post_processing import PostProcessing as PostProcessing
from .reconstructors.primal_dual import PrimalDual as PrimalDual
from .reconstructors.proximal import FISTA as FISTA, ForwardBackward as ForwardBackward
from .reconstructors.quasi_newton import LBFGS as LBFGS
from .reconstructors.unrolled import (
    UnrolledADMM as UnrolledADMM,
    UnrolledForwardBackward as UnrolledForwardBackward,
)
from .reconstructors.wiener_unet import WienerUNet as WienerUNet
from .samplers.bootstrap import Bootstrap as Bootstrap
from .samplers.critic import Critic as Critic
from .samplers.devices import AcrossDevices as AcrossDevices
from .samplers.diffusion.guidance import (
    DPS as DPS,
    AnnealedLangevin as AnnealedLangevin,
    MomentMatching as MomentMatching,
    SplitGibbs as SplitGibbs,
)
from .samplers.diffusion.sampler import Diffusion as Diffusion, sample_prior as sample_prior
from .samplers.empirical_bayes import Tuned as Tuned, empirical_bayes as empirical_bayes
from .samplers.gan import GAN as GAN, Mean as Mean
from .samplers.gaussian import GaussianPosterior as GaussianPosterior
from .samplers.generators import (
    GUNetGenerator as GUNetGenerator,
    UNetGenerator as UNetGenerator,
    WienerGenerator as WienerGenerator,
)
from .samplers.langevin.samplers import (
    MYULA as MYULA,
    SKROCK as SKROCK,
    ULA as ULA,
    PnPULA as PnPULA,
    ProximalMALA as ProximalMALA,
)
from .samplers.moments import Chains as Chains
from .samplers.nested import Evidence as Evidence, evidence as evidence
from .samplers.transforms import (
    Flip as Flip,
    Rotate as Rotate,
    Shelf as Shelf,
    Shift as Shift,
    Turn as Turn,
)
from .saving import load as load, save as save
from .shipped import pretrained as pretrained
from .trust.ball import Ball as Ball, BallScale as BallScale, calibrate_ball as calibrate_ball
from .trust.coverage import check_coverage as check_coverage
from .trust.curves import Curve as Curve, Report as Report
from .trust.drift import DriftTest as DriftTest, drift_test as drift_test
from .trust.pixel_offsets import PixelOffsets as PixelOffsets, k_rcps as k_rcps
from .trust.predictions import Correction as Correction, Predictions as Predictions
