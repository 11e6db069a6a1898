"""How close an estimate is to the truth, in any units. Each takes one image; `vmap` batches it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import rms, total
from jaxuq.core.checks import require_positive, require_shape
from jaxuq.core.pytree import is_traced

__all__ = ["log_snr", "psnr", "snr", "ssim"]

WINDOW = 11
WINDOW_SD = 1.5


def snr(truth: Any, estimate: Any) -> Array:
    """20 log10(|truth| / |truth - estimate|), in dB. The images may be complex."""
    return _snr(*_images(truth, estimate, real=False))


def log_snr(truth: Any, estimate: Any, dynamic_range: Any = 1e3) -> Array:
    """`snr` of log(1 + a max(x, 0) / peak) / log(1 + a), which lets faint emission count.

    Here a is the dynamic range, and the peak is the truth's (Terris et al. 2022).
    """
    truth, estimate = _images(truth, estimate)
    peak = truth.max()
    require_positive(**{"dynamic_range": dynamic_range, "the truth's peak": peak})
    return _log_snr(truth, estimate, peak, jnp.asarray(dynamic_range, truth.dtype))


def psnr(truth: Any, estimate: Any, peak: Any = None) -> Array:
    """20 log10(peak / rms error), in dB. `peak` is by default the truth's max - min."""
    truth, estimate = _images(truth, estimate)
    return _psnr(truth, estimate, _peak(truth, peak))


def ssim(truth: Any, estimate: Any, peak: Any = None) -> Array:
    """The structural similarity of 2-D images (Wang et al. 2004), with `peak` as in `psnr`.

    It is the mean of (2 mx my + c1) (2 sxy + c2) / ((mx^2 + my^2 + c1) (sx^2 + sy^2 + c2)) over the
    11 x 11 Gaussian windows, of SD 1.5, that lie inside the image. Here mx, sx and sxy are a
    window's mean, SD and covariance, c1 = (0.01 peak)^2 and c2 = (0.03 peak)^2.
    """
    truth, estimate = _images(truth, estimate)
    if truth.ndim != 2 or min(truth.shape) < WINDOW:
        raise ValueError(
            f"ssim needs a 2-D image of at least {WINDOW} x {WINDOW} pixels, not {truth.shape}"
        )
    return _ssim(truth, estimate, _peak(truth, peak))


def _images(truth: Any, estimate: Any, real: bool = True) -> tuple[Array, Array]:
    truth, estimate = jnp.asarray(truth), jnp.asarray(estimate)
    require_shape("the estimate", estimate, truth.shape)
    if truth.size == 0:
        raise ValueError("the images are empty")
    dtype = jnp.result_type(truth, estimate, jnp.float32)
    if real and jnp.issubdtype(dtype, jnp.complexfloating):
        raise ValueError("this metric needs real images; pass their magnitudes")
    return truth.astype(dtype), estimate.astype(dtype)


def _peak(truth: Array, peak: Any) -> Array:
    require_positive(peak=peak)
    peak = jnp.ptp(truth) if peak is None else jnp.asarray(peak, truth.dtype)
    require_shape("peak", peak, ())
    if not is_traced(peak) and not np.asarray(peak):
        raise ValueError("the truth is constant, so it has no range: give a peak")
    return peak


def _near_one(size: Array, *values: Array) -> list[Array]:
    """The values in units near `size`, so that their squares and gradients stay in range.

    The factor is a power of two, which rounds nothing.
    """
    size = lax.stop_gradient(jnp.where(size > 0, size, 1))
    factor = jnp.frexp(size)[0] / size
    return [value * factor for value in values]


@jax.jit
def _snr(truth: Array, estimate: Array) -> Array:
    truth, estimate = _near_one(jnp.abs(truth).max(), truth, estimate)
    return 20 * (jnp.log10(rms(truth)) - jnp.log10(rms(truth - estimate)))


@jax.jit
def _log_snr(truth: Array, estimate: Array, peak: Array, dynamic_range: Array) -> Array:
    x, y, peak = _near_one(peak, jax.nn.relu(truth), jax.nn.relu(estimate), peak)
    knee = peak / dynamic_range
    # The difference of two close logarithms would cancel. The factor 1 / log(1 + a) drops out.
    error = jnp.log1p(jnp.where(x > y, (x - y) / (knee + y), (y - x) / (knee + x)))
    return 20 * (jnp.log10(rms(jnp.log1p(x / knee))) - jnp.log10(rms(error)))


@jax.jit
def _psnr(truth: Array, estimate: Array, peak: Array) -> Array:
    truth, estimate, peak = _near_one(peak, truth, estimate, peak)
    return 20 * (jnp.log10(peak) - jnp.log10(rms(truth - estimate)))


@jax.jit
def _ssim(truth: Array, estimate: Array, peak: Array) -> Array:
    x, y, peak = _near_one(peak, truth, estimate, peak)
    mean, variance = jax.vmap(_local_moments)(jnp.stack([x, y, x - y]))
    # Wang's two factors, as 2 a b = a^2 + b^2 - (a - b)^2.
    luminance = 1 - mean[2] ** 2 / (mean[0] ** 2 + mean[1] ** 2 + (0.01 * peak) ** 2)
    structure = 1 - variance[2] / (variance[0] + variance[1] + (0.03 * peak) ** 2)
    return jnp.mean(luminance * structure)


def _local_moments(image: Array) -> tuple[Array, Array]:
    """The mean and variance in each window, about its own mean: E[x^2] - E[x]^2 would cancel."""
    bell = np.exp(-(((np.arange(WINDOW) - WINDOW // 2) / WINDOW_SD) ** 2) / 2)
    taps = (bell / bell.sum()).tolist()
    windows = lambda a: [a[n : n + len(a) - WINDOW + 1] for n in range(WINDOW)]
    average = lambda parts: total(tap * part for tap, part in zip(taps, parts, strict=True))
    offset = lax.stop_gradient(image.mean())
    mean, variance = image - offset, jnp.zeros_like(image)
    for _ in range(2):  # one axis at a time, by the law of total variance
        parts = windows(mean)
        mean = average(parts)
        variance = average(windows(variance)) + average((part - mean) ** 2 for part in parts)
        # Without the barrier, XLA computes them again for every tap.
        mean, variance = lax.optimization_barrier((mean.T, variance.T))
    return mean + offset, variance
