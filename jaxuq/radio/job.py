"""The main job: visibilities in, an image with calibrated error bars out."""

import math
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import psutil

from jaxuq.calibrated_image import random_key, require_alpha
from jaxuq.calibration.rules import CRC, RCPS, images_needed
from jaxuq.core.angles import format_angle
from jaxuq.core.checks import require_choice, require_count
from jaxuq.core.choices import RADIO_METHODS
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import replace
from jaxuq.core.status import MethodFailed
from jaxuq.defaults import default_prior, fixed_steps
from jaxuq.radio.diagnosis import OUTSIDE, Residuals, warnings_of
from jaxuq.radio.fits_skies import read_skies
from jaxuq.radio.fluxes import Apertures, flux_table
from jaxuq.radio.gains import require_gain_error
from jaxuq.radio.grid import WHOLE, choose_cell, sizes_to_try
from jaxuq.radio.job_calibration import Calibration, Population
from jaxuq.radio.methods import MODEL_BASED, STEPS, Setting, run
from jaxuq.radio.noise import fit_noise, whiten
from jaxuq.radio.population import matching_skies, scaled_skies, wider_skies
from jaxuq.radio.power_pattern import primary_beam as power_pattern
from jaxuq.radio.reading import read_or_stream
from jaxuq.radio.region_files import read_apertures
from jaxuq.radio.sky_image import FAINTEST_BEAM, SkyImage
from jaxuq.radio.trial import Trial
from jaxuq.radio.view import View
from jaxuq.radio.visibilities import Baselines

BANK, LARGE_BANK = 32, 8  # images of noise; a large one is cut into many
SAMPLE_BYTES = 24  # for each pixel of each, while they are made and written
SIMULATED = "the simulated skies, which were chosen to match this observation's peak and extent"
WIDER = "a wide set of simulated skies, scaled to this observation's peak"
GIVEN = "your calibration skies, scaled to this observation's peak"


def image(
    source: Any,
    *,
    size: int | None = None,
    cell: Any = None,
    alpha: float = 0.1,
    method: str = MODEL_BASED,
    beam: Any = None,
    robust: float | None = None,
    skies: Any = None,
    samples: int = 0,
    regions: Any = None,
    field: str | int | None = None,
    column: str | None = None,
    windows: Any = None,
    channels: Any = None,
    center: Any = None,
    primary_beam: Any = None,
    spectral_index: float = 0.0,
    gain_error: float = 0.0,
    trust_weights: bool = False,
    seed: int = 0,
    progress: bool = False,
) -> SkyImage:
    """Image visibilities, with intervals for the true sky convolved with the restoring beam.

    Args:
        source: One file or several, as `read` takes them; `Visibilities`; or a `Stream`.
        size: Pixels a side. By default 256, and up to 1024 if there is emission outside that.
        cell: The pixel size: radians, an astropy angle, or text such as "0.3mas". By default a
            third of the finest fringe.
        alpha: The fraction of pixels that the intervals may miss.
        method: "bootstrap", "gan", "quantiles", "gunet", "unrolled", "unet", "pnp" or "ridge".
            Where a network fails on these data, "bootstrap" takes its place.
        beam: The restoring beam, in any form that `Beam.of` takes. By default fitted to the PSF.
        robust: Briggs weighting for the PSF, and so for the beam. By default natural weighting.
        skies: Images to calibrate on in place of simulated ones: FITS files or folders, or arrays.
        samples: How many draws of the restored image to keep.
        regions: A DS9 or CRTF region file, for a table of fluxes with intervals.
        field: With `column`, `windows` and `channels`, what to take from files, as in `read`.
        center: The image's centre, if it is not the phase centre. See `Visibilities.shifted`.
        primary_beam: Its width, the dish's diameter, or its image, to correct for it as well.
        spectral_index: That of the whole sky, to correct for.
        gain_error: The rms error of each antenna's amplitude, as a fraction, and of its phase, in
            radians. The intervals then allow for it.
        trust_weights: Take the weights as 1 / variance, and do not estimate the noise.
        seed: Of all random numbers.
        progress: Report each stage on the standard error stream.

    Raises:
        ValueError: The input cannot be imaged; the message says why.
    """
    require_choice("method", method, RADIO_METHODS)
    require_alpha(alpha)
    require_count("samples", samples, 0)
    if (samples or regions is not None) and method == "quantiles":
        raise ValueError("the quantiles method makes no draws: samples and regions need another")
    apertures = [] if regions is None else read_apertures(regions)
    fit_key, sky_key, calibration_key, image_key = jax.random.split(random_key(seed), 4)
    vis = _visibilities(source, field=field, column=column, windows=windows, channels=channels)
    require_gain_error(gain_error, vis)
    pointing = vis.phase_center
    vis = vis if center is None else vis.shifted(center)
    vis = vis.flattened(spectral_index) if spectral_index else vis
    cell = choose_cell(vis, cell)
    may_cut = not apertures and skies is None
    sizes = sizes_to_try(vis, cell, size, may_cut)
    pattern = lambda n: (
        None if primary_beam is None else power_pattern(primary_beam, vis, (n, n), cell, pointing)
    )
    pattern(sizes[0])  # so that a mistake in it shows now
    _require_room(samples, sizes[0])
    white, unit = whiten(vis, trust_weights)
    skies = list(skies) if isinstance(skies, Iterator) else skies
    view = View.of(white, sizes[0], cell, beam, robust)
    rule, count = _plan(alpha, _load(skies, view.obs.shape))

    say = lambda text: print(text, file=sys.stderr, flush=True) if progress else None
    while True:
        size = view.obs.shape[0]
        say(f"fitting {size} x {size} pixels of {format_angle(cell)} to {vis.count} samples")
        on_patch = size > WHOLE and may_cut
        solve = fixed_steps(default_prior(view.obs), STEPS[0])
        bank = LARGE_BANK if on_patch and not samples else BANK
        fit = fit_noise(fit_key, view.obs, white.leading, cell, solve, bank, trust_weights)
        left = Residuals(white, fit.model, cell, float(fit.compressed.noise))
        outside, reach = left.emission_outside(fit.is_noiseless)
        larger = [n for n in sizes if n > size and n >= 1.05 * reach]
        if outside < OUTSIDE or not larger:
            break
        _require_room(samples, larger[0])
        view = View.of(white, larger[0], cell, beam, robust)

    trial, response = Trial.of(fit, view, white, cell, gain_error, on_patch, solve), pattern(size)
    obs, given = trial.near, _load(skies, trial.obs.shape)
    masks = [_corrected(a.mask(vis, obs.shape, cell), response, a.name) for a in apertures]
    if given is None:
        say(f"simulating {count} skies like this one")
        first = Population(matching_skies(sky_key, obs, obs.anchor, count), SIMULATED)
    else:
        first = Population(scaled_skies(sky_key, obs, obs.anchor, given), GIVEN, True)

    def wider() -> Population:
        say("the data are unlike those skies, so calibrating again on a wider set")
        wide_key = jax.random.fold_in(sky_key, 1)
        return Population(wider_skies(wide_key, obs, obs.anchor, _plan(alpha, None)[1]), WIDER)

    beam_pixels = view.beam.pixels(cell)
    calibration = Calibration(
        calibration_key,
        trial,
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
    chi2 = float(fit.measurements.chi2(model)) / float(obs.dof)
    variance_factor = noise**2 * vis.total_weight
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
        warnings=warnings_of(fit, left, white, gain_error),
        visibilities=vis,
        samples=in_jy(found.samples) if samples else None,
        drift=p_values,
        fluxes=table,
        fallback=fallback,
        primary_beam=response,
        w_term=fit.compressed.has_approximation,
        spectral_index=spectral_index,
        gain_error=gain_error,
    )


def _visibilities(source: Any, **selection: Any) -> Any:
    if not isinstance(source, Baselines):
        return read_or_stream(source, **selection)
    if given := [name for name, value in selection.items() if value is not None]:
        raise ValueError(f"{given[0]} chooses from a file, and these visibilities are read already")
    return source


def _corrected(mask: np.ndarray, response: np.ndarray | None, name: str) -> np.ndarray:
    if response is None:
        return mask
    if response[mask].min() < FAINTEST_BEAM:
        raise ValueError(
            f"the region {name} reaches where the primary beam is under {FAINTEST_BEAM}"
        )
    return mask / np.maximum(response, FAINTEST_BEAM)


def _require_room(samples: int, size: int) -> None:
    needed, free = SAMPLE_BYTES * samples * size**2, psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"{samples} samples of {size} x {size} pixels need {needed / 1e9:.3g} GB of memory, "
            f"and {free / 1e9:.3g} GB are free"
        )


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
