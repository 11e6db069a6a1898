"""The main job: visibilities in, an image with calibrated error bars out."""

import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import psutil

from jaxuq.calibrated_image import random_key, require_alpha
from jaxuq.calibration.rules import CRC, RCPS, images_needed
from jaxuq.core.angles import format_angle
from jaxuq.core.arrays import require_count
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import replace
from jaxuq.core.status import MethodFailed
from jaxuq.defaults import default_prior
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.convolution import Convolution
from jaxuq.radio.beam import Beam, briggs_weights
from jaxuq.radio.fits_skies import read_skies
from jaxuq.radio.fluxes import Apertures, flux_table
from jaxuq.radio.grid import choose_cell, emission_outside, sizes_to_try
from jaxuq.radio.job_calibration import Calibration, Population
from jaxuq.radio.methods import (
    DEFAULT,
    METHODS,
    MODEL_BASED,
    STEPS,
    Setting,
    fixed_steps,
    run,
)
from jaxuq.radio.noise import Fit, fit_noise, whiten
from jaxuq.radio.population import matching_skies, scaled_skies, wider_skies
from jaxuq.radio.region_files import read_apertures
from jaxuq.radio.sky_image import SkyImage
from jaxuq.radio.uvfits import read
from jaxuq.radio.visibilities import Visibilities

BANK = 32
SAMPLE_BYTES = 24  # for each pixel of each, while they are made and written
OUTSIDE = 8.0  # times the noise: a residual beyond the image that counts as emission
MISFIT = 2.0  # of residual variance over the scatter between neighbouring samples
SIMULATED = "the simulated skies, which were chosen to match this observation's peak and extent"
WIDER = "a wide set of simulated skies, scaled to this observation's peak"
GIVEN = "your calibration skies, scaled to this observation's peak"


def image(
    source: Visibilities | str | os.PathLike[str],
    *,
    size: int | None = None,
    cell: Any = None,
    alpha: float = 0.1,
    method: str = DEFAULT,
    beam: Any = None,
    robust: float | None = None,
    skies: Any = None,
    samples: int = 0,
    regions: Any = None,
    trust_weights: bool = False,
    seed: int = 0,
    progress: bool = False,
) -> SkyImage:
    """Image visibilities, with intervals for the true sky convolved with the restoring beam.

    Args:
        source: A UVFITS file, or `Visibilities`.
        size: Pixels a side. By default 256, and up to 1024 if there is emission outside that.
        cell: The pixel size: radians, an astropy angle, or text such as "0.3mas". By default a
            third of the finest fringe.
        alpha: The fraction of pixels that the intervals may miss.
        method: One of `METHODS`. Where a network fails on these data, "bootstrap" takes its place.
        beam: The restoring beam, in any form that `Beam.of` takes. By default fitted to the PSF.
        robust: Briggs weighting for the PSF, and so for the beam. By default natural weighting.
        skies: Images to calibrate on in place of simulated ones: FITS files or folders, or arrays.
        samples: How many draws of the restored image to keep.
        regions: A DS9 or CRTF region file, for a table of fluxes with intervals.
        trust_weights: Take the weights as 1 / variance, and do not estimate the noise.
        seed: Of all random numbers.
        progress: Report each stage on the standard error stream.

    Raises:
        ValueError: The input cannot be imaged; the message says why.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    require_alpha(alpha)
    require_count("samples", samples, 0)
    if (samples or regions is not None) and method == "quantiles":
        raise ValueError("the quantiles method makes no draws: samples and regions need another")
    apertures = [] if regions is None else read_apertures(regions)
    fit_key, sky_key, calibration_key, image_key = jax.random.split(random_key(seed), 4)
    vis = source if isinstance(source, Visibilities) else read(source)
    cell = choose_cell(vis, cell)
    sizes = sizes_to_try(vis, cell, size)
    _require_room(samples, sizes[0])
    white, unit = whiten(vis, trust_weights)
    skies = list(skies) if isinstance(skies, Iterator) else skies
    view = _View.of(white, sizes[0], cell, beam, robust)
    rule, count = _plan(alpha, _load(skies, view.obs.shape))

    say = lambda text: print(text, file=sys.stderr, flush=True) if progress else None
    while True:
        size = view.obs.shape[0]
        say(f"fitting {size} x {size} pixels of {format_angle(cell)} to {len(vis.data)} samples")
        fit = fit_noise(
            fit_key, view.obs, fixed_steps(default_prior(view.obs), STEPS[0]), BANK, trust_weights
        )
        outside, reach = emission_outside(fit.measurements, fit.model)
        outside = 0 if fit.is_noiseless else outside
        larger = [n for n in sizes if n > size and n >= 1.05 * reach]
        if outside < OUTSIDE or not larger:
            break
        _require_room(samples, larger[0])
        view = _View.of(white, larger[0], cell, beam, robust)

    obs, given = fit.compressed, _load(skies, fit.compressed.shape)
    masks = [aperture.mask(vis, obs.shape, cell) for aperture in apertures]
    if given is None:
        say(f"simulating {count} skies like this one")
        first = Population(matching_skies(sky_key, obs, fit.model, count), SIMULATED)
    else:
        first = Population(scaled_skies(sky_key, obs, fit.model, given), GIVEN, True)

    def wider() -> Population:
        say("the data are unlike those skies, so calibrating again on a wider set")
        wide_key = jax.random.fold_in(sky_key, 1)
        return Population(wider_skies(wide_key, obs, fit.model, _plan(alpha, None)[1]), WIDER)

    beam_pixels = view.beam.pixels(cell)
    calibration = Calibration(
        calibration_key,
        fit,
        rule,
        first,
        wider,
        Apertures.of(masks, beam_pixels) if masks else None,
        progress,
    )
    setting, fallback = Setting(fit, view.restore, view.beam.noise_gain(cell)), None
    try:
        found = run(method, setting, image_key, calibration, samples)
    except MethodFailed as error:
        if method == MODEL_BASED:
            raise
        fallback = f"The model-based method ({MODEL_BASED}) was used in place of {method}: {error}."
        say(fallback)
        method = MODEL_BASED
        found = run(method, setting, image_key, calibration, samples)

    model, bars, (calibrated, p_values, flux_scores) = found[:3]
    in_jy = lambda values: np.asarray(values, float) * unit
    noise = float(obs.noise) * unit
    chi2 = float(fit.measurements.chi2(model) / obs.dof)
    variance_factor = noise**2 * float(np.sum(vis.weight))
    table = None
    if found.fluxes is not None:
        names, (fluxes, widths) = [a.name for a in apertures], in_jy(found.fluxes)
        table = flux_table(names, fluxes, widths, flux_scores, alpha)
    return SkyImage(
        image=in_jy(bars.center),
        lower=in_jy(bars.lower),
        upper=in_jy(bars.upper),
        model=in_jy(model),
        residual=in_jy(view.weighted.residual(model)),
        dirty=in_jy(view.weighted.residual(0 * model)),
        psf=view.psf,
        cell=cell,
        beam=view.beam,
        robust=robust,
        noise=noise,
        variance_factor=variance_factor,
        reduced_chi2=chi2 * variance_factor,
        alpha=alpha,
        method=method,
        seed=seed,
        calibrated=replace(calibrated, guarantee=replace(calibrated.guarantee, noise=noise)),
        observation=fit.measurements.rescale(1 / unit),
        warnings=_warnings(fit, outside, reach * cell),
        visibilities=vis,
        samples=in_jy(found.samples) if samples else None,
        drift=p_values,
        fluxes=table,
        fallback=fallback,
    )


def _require_room(samples: int, size: int) -> None:
    needed, free = SAMPLE_BYTES * samples * size**2, psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"{samples} samples of {size} x {size} pixels need {needed / 1e9:.3g} GB of memory, "
            f"and {free / 1e9:.3g} GB are free"
        )


@dataclass(frozen=True)
class _View:
    """The visibilities on one grid, and the beam that goes with it."""

    obs: Measurements
    weighted: Measurements  # with the weights that shape the PSF
    psf: np.ndarray
    beam: Beam
    restore: Convolution

    @classmethod
    def of(cls, vis: Visibilities, size: int, cell: float, beam: Any, robust: Any) -> "_View":
        shape = size, size
        obs = vis.observe(shape, cell)
        weight = briggs_weights(vis.points(cell), vis.weight, shape, robust)
        weighted = Measurements(obs.operator, obs.data, weight, nonnegative=True)
        point = np.zeros(shape, obs.dtype)
        psf = np.asarray(replace(weighted, data=np.ones_like(obs.data)).residual(point), float)
        beam = Beam.fit(psf, cell) if beam is None else Beam.of(beam)
        if not 0.99 * cell <= beam.minor <= beam.major <= size * cell:
            raise ValueError(f"a beam of {beam} must be wider than a pixel and fit in the image")
        return cls(obs, weighted, psf, beam, beam.convolution(shape, cell))


def _load(skies: Any, shape: Any) -> Any:
    """Arrays as they are, and paths as the images they hold."""
    is_path = lambda item: isinstance(item, str | os.PathLike)
    if skies is not None and (is_path(skies) or all(map(is_path, skies))):
        return read_skies(skies, shape)
    return skies


def _plan(alpha: float, skies: Any) -> tuple[Rule, int]:
    """The rule and the number of skies. RCPS promises more, but is loose on few images."""
    ample = max(64, math.ceil(2.5 * images_needed(RCPS(alpha))))
    if skies is None or len(skies) >= ample:
        return RCPS(alpha), ample
    if len(skies) < (needed := images_needed(CRC(alpha))):
        raise ValueError(
            f"alpha {alpha} needs at least {needed} calibration skies, not {len(skies)}"
        )
    return CRC(alpha), len(skies)


def _warnings(fit: Fit, outside: float, field: float) -> tuple[str, ...]:
    warnings = []
    if outside >= OUTSIDE:
        warnings.append(
            f"There is emission outside the image, at {outside:.0f} times the noise. The intervals "
            f"do not allow for it; a field of {format_angle(1.1 * field)} would hold it."
        )
    if not fit.is_measured:
        warnings.append(
            "The data are too few to tell their noise from the sky. The noise given is an upper "
            "limit, and the intervals may be far too wide."
        )
    elif fit.misfit > MISFIT and not fit.is_noiseless:
        warnings.append(
            f"The image does not fit the data: the residual variance is {fit.misfit:.3g} times the "
            "scatter between neighbouring samples. Suspect gain errors or emission outside the "
            "image. The noise was raised to match, but the intervals cannot be relied on."
        )
    return tuple(warnings)
