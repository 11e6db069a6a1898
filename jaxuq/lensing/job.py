"""The calibrated job for weak lensing."""

import functools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import next_fast_len

from jaxuq.calibrated_image import CalibratedImage, random_key, simulations_for
from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.rules import CRC
from jaxuq.core.angles import radians
from jaxuq.core.checks import require_choice, require_positive
from jaxuq.core.noise import weights_of
from jaxuq.core.protocols import Observation, Sampler
from jaxuq.core.pytree import pytree, replace
from jaxuq.core.results import Draws
from jaxuq.intervals.summaries import Spread
from jaxuq.lensing.binning import ShearMap, bin_catalogue
from jaxuq.lensing.maps import kaiser_squires, observe, require_shear, wiener
from jaxuq.lensing.simulation import halo_map
from jaxuq.observations.measurements import Measurements
from jaxuq.priors.gaussian import GaussianPrior
from jaxuq.samplers.gan import GAN
from jaxuq.samplers.gaussian import GaussianPosterior
from jaxuq.samplers.transforms import Flip, Shift, Turn
from jaxuq.shipped import pretrained

SYMMETRIES = (Shift(None), Flip(), Turn())  # the field is the same everywhere, unlike the mask
METHODS = ("gan", "wiener")
DRAWS = 12
MARGIN = 1 / 8  # of the survey's width, on each side
BANDS = (1.0, 3.0)  # times the map's rms
SIMULATED = "simulated halo maps, with the power spectrum that was fitted to this shear"
MEAN = "The map is the convergence less its mean over the survey, which shear cannot show."


@dataclass(frozen=True, eq=False)
class MassMap(CalibratedImage):
    """What `mass_map` returns: the convergence, its bounds, and the Kaiser-Squires modes.

    `write` makes FITS files. `observation` is on a padded grid, of which these are `window`.
    """

    mask: np.ndarray
    e_mode: np.ndarray  # Kaiser-Squires, not smoothed
    b_mode: np.ndarray
    window: tuple[slice, ...]
    pixel: float
    wcs: Any
    method: str

    def _style(self) -> dict[str, Any]:
        low, high = np.percentile(self.lower, 10), np.percentile(self.upper, 99.8)
        return {"cmap": "magma", "vmin": low, "vmax": high, "origin": "lower"}

    def _writers(self) -> dict[str, Callable[[Path], Any]]:
        names = "image", "lower", "upper", "mask", "e_mode", "b_mode"
        return {f"{name}.fits": functools.partial(self._write_fits, name) for name in names}

    def _write_fits(self, name: str, path: Path) -> None:
        from astropy.io import fits

        size = float(np.degrees(self.pixel))
        plain = {"CDELT1": size, "CDELT2": size, "CUNIT1": "deg", "CUNIT2": "deg"}
        header = fits.Header(plain) if self.wcs is None else self.wcs.to_header()
        header.update(
            BTYPE="Convergence", ORIGIN="jaxuq", METHOD=self.method, COVERAGE=1 - self.alpha
        )
        for line in textwrap.wrap(str(self), 72):
            header.add_comment(line)
        fits.writeto(path, getattr(self, name).astype(np.float32), header)


@pytree
class LessMean:
    """The target: a map less its mean over `mask`."""

    mask: Array

    def __call__(self, image: Array) -> Array:
        return image - jnp.mean(image, where=self.mask)


@pytree
class AboutMean:
    """A GAN's draws about the mean that its trunk gives, which has no noise of sampling."""

    gan: GAN

    def __call__(self, key: Array, obs: Observation) -> Draws:
        return replace(self.gan(key, obs), center=self.gan.generator.trunk(obs).image)


def mass_map(
    source: Any,
    sigma: Any = None,
    *,
    pixel: Any = None,
    alpha: float = 0.1,
    method: str = METHODS[0],
    truths: Any = None,
    seed: int = 0,
    progress: bool = False,
    **reading: Any,
) -> MassMap:
    """A convergence map with calibrated bounds on each pixel.

    Args:
        source: A shear map as `observe` takes it, with `sigma`; a `ShearMap`; or a catalogue.
        pixel: An angle, such as "0.5arcmin". A `ShearMap` has its own.
        alpha: The fraction of pixels that the intervals may miss.
        method: "gan" for `lensing-gan`, or "wiener" for Gaussian draws, which also stand in for
            it on data outside its range.
        truths: Convergence maps of the shear's shape, to calibrate on in place of halo maps.
        reading: For a catalogue, `columns` and `flip_e2` as in `bin_catalogue`.
    """
    require_choice("method", method, METHODS)
    count = simulations_for(alpha)
    image_key, truth_key, calibration_key = jax.random.split(random_key(seed), 3)
    shear, sigma, pixel, wcs = _binned(source, sigma, pixel, reading)
    mask = weights_of(sigma, shear) > 0
    margins = _margins(mask)
    window = tuple(slice(m[0], m[0] + n) for m, n in zip(margins, mask.shape, strict=True))
    obs = observe(np.pad(shear, margins), np.pad(np.broadcast_to(sigma, mask.shape), margins))
    target, notes = LessMean(obs.precision > 0), [MEAN]
    if (excess := _excess_variance(obs)) > 1:
        obs = obs.noisier(excess**0.5)
        notes.append(f"The B mode has {excess:.3g} times the variance given, so that was raised.")

    bars = Spread(_sampler(method), target=target)
    if (raw := bars(image_key, obs)).status.outside_range:
        notes.append("The data are outside lensing-gan's range, so Gaussian draws were used.")
        bars = Spread(_sampler(method := "wiener"), target=target)
        raw = bars(image_key, obs)
    raw.status.check()
    if truths is None:
        maps: list[Any] = matching_maps(truth_key, obs, pixel, count)
    else:
        maps = [np.pad(truth, margins, "symmetric") for truth in _checked(truths, mask.shape)]
    level = float(np.std(np.asarray(raw.center)[window][mask]) / obs.noise)
    calibrated = calibrate(
        calibration_key,
        bars,
        obs,
        maps,
        CRC(alpha),
        bands=[float(f"{level * edge:.2g}") for edge in BANDS],
        source=None,
        inside=target.mask,
        population=SIMULATED if truths is None else "your calibration maps",
        progress=progress,
    )
    found = calibrated.adjustment(raw, obs.noise)
    crop = lambda *maps: [np.asarray(values)[window] for values in maps]
    if (ratio := _b_over_e(obs)) is not None:
        notes.append(
            f"WARNING: the B mode has {ratio:.0%} of the E mode's signal. Suspect the sign of the "
            "second component, or systematics; the intervals do not allow for either."
        )
    image, lower, upper = crop(found.center, found.lower, found.upper)
    e, b = crop(*kaiser_squires(obs))
    shared = image, lower, upper, alpha, calibrated, obs, tuple(notes)
    return MassMap(*shared, mask, e, b, window, pixel, wcs, method)


def matching_maps(key: Array, obs: Measurements, pixel: Any, count: int) -> list[Array]:
    """Halo maps with about the spectrum that fits `obs`, and any abundance of haloes."""
    variance = GaussianPrior().adapt(obs).variance
    dice = np.asarray(jax.random.uniform(jax.random.fold_in(key, count), (count, 2), minval=-1))
    return [
        halo_map(jax.random.fold_in(key, index), variance * 1.3**gain, pixel, 2.5**abundance)
        for index, (gain, abundance) in enumerate(dice)
    ]


def _sampler(method: str) -> Sampler:
    if method == "wiener":
        return GaussianPosterior(GaussianPrior(), DRAWS, tolerance=1e-2)
    return AboutMean(pretrained("lensing-gan").with_draws(DRAWS))


def _binned(source: Any, sigma: Any, pixel: Any, reading: Any) -> tuple[Any, Any, float, Any]:
    if isinstance(source, ShearMap) and (sigma is not None or pixel is not None):
        raise ValueError("a ShearMap has its own sigma and pixel")
    if reading and (sigma is not None or isinstance(source, ShearMap)):
        raise TypeError(f"{', '.join(reading)} would be for a catalogue, and this is a map")
    if pixel is None and not isinstance(source, ShearMap):
        raise ValueError('give the size of a pixel, such as pixel="0.5arcmin"')
    if sigma is None and isinstance(source, np.ndarray | Array) and source.dtype.names is None:
        raise ValueError("a shear map needs sigma, the SD of each component")
    if sigma is None:
        binned = source if isinstance(source, ShearMap) else bin_catalogue(source, pixel, **reading)
        return binned.shear, binned.sigma, binned.pixel, binned.wcs
    require_shear(source)
    require_positive(pixel=(pixel := radians(pixel, "pixel")))
    if pixel * max(np.shape(source)) > 1:
        raise ValueError(f'pixels of {pixel:g} radians are no flat sky; give one such as "1arcmin"')
    return source, sigma, float(pixel), None


def _margins(mask: np.ndarray) -> list[tuple[int, int]]:
    """What each axis needs beyond its own empty border, so that nothing wraps around."""
    margins = []
    for axis, n in enumerate(mask.shape):
        used = np.ptp(np.flatnonzero(mask.any(axis=1 - axis))) + 1
        more = next_fast_len(max(n, int(used * (1 + 2 * MARGIN))), real=True) - n
        margins.append((more // 2, more - more // 2))
    return margins


def _checked(truths: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    truths = [np.asarray(truth) for truth in truths]
    if any(truth.shape != shape for truth in truths):
        raise ValueError(f"each of the truths must have the shear's shape, {shape}")
    return truths


def _excess_variance(obs: Measurements) -> float:
    """That of the residual's B mode, or 1. A fitted spectrum would take it for small haloes."""
    left = (obs.data - obs.operator.forward(wiener(obs))) * obs.precision
    count = int(obs.dof) // 2
    ratio = float(np.sum(kaiser_squires(left).b ** 2)) / count
    return ratio if ratio > 1 + 3 * (2 / count) ** 0.5 else 1.0


def _b_over_e(obs: Measurements) -> float | None:
    """The B mode's power over the E mode's, less noise, if it is too much to have leaked from E."""
    modes = lambda seen: kaiser_squires(seen.data * (seen.noise * seen.precision) ** 2, 4.0)
    power = lambda seen: np.mean(np.square(np.asarray(modes(seen)) / float(obs.noise)), axis=(1, 2))
    keys, empty = jax.random.split(jax.random.key(0), 8), np.zeros(obs.shape, obs.dtype)
    noise = np.array([power(obs.simulate(key, empty)) for key in keys])
    e, b = power(obs) - noise.mean()
    return float(np.sqrt(b / max(e, b))) if b > 4 * noise.std() and b > 0.3 * e else None
