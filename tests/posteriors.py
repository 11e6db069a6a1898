"""Posteriors that are known exactly, for samplers to be judged by."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from problems import KEY, dft_matrix, direct, observe

import jaxuq as uq
from jaxuq.core.arrays import filter_image

SHAPE = 32, 32


class Exact(NamedTuple):
    obs: object
    variance: np.ndarray  # the prior's power spectrum
    mean: np.ndarray
    sd: np.ndarray


@functools.cache
def gaussian(kind):
    """A red prior, seen directly, through a 30% mask, or at 400 scattered frequencies."""
    rng, radius = np.random.default_rng(0), np.hypot(*np.meshgrid(*map(np.fft.fftfreq, SHAPE)))
    variance = 30 / (1 + (radius / 0.08) ** 2)
    truth = np.fft.ifft2(np.fft.fft2(rng.normal(size=SHAPE)) * variance**0.5).real
    truth, eye = truth.astype(np.float32), np.eye(truth.size).reshape(-1, *SHAPE)
    if kind == "direct":
        matrix, weight = eye.reshape(truth.size, -1), 1.0
        obs = direct(truth + rng.normal(size=SHAPE))
    elif kind == "masked":
        mask, weight = rng.random(SHAPE) < 0.3, 50.0
        matrix = np.fft.fft2(eye, norm="ortho")[:, mask].T
        obs = observe(uq.MaskedFourier(mask), truth, weight)
    else:
        points, weight = rng.normal(size=(400, 2)).clip(-3, 3), 0.01
        matrix, obs = dft_matrix(points, SHAPE), observe(uq.NUFFT(points, SHAPE), truth, weight)
    prior = np.fft.ifft2(np.fft.fft2(eye) / variance).real.reshape(truth.size, -1)
    covariance = np.linalg.inv(weight * (matrix.conj().T @ matrix).real + prior)
    mean = covariance @ (weight * matrix.conj().T @ np.asarray(obs.data).ravel()).real
    obs = obs.compress(KEY, draws=256) if kind == "scattered" else obs
    return Exact(obs, variance, mean.reshape(SHAPE), np.diag(covariance).reshape(SHAPE) ** 0.5)


def judge(draws, exact, unit=1):
    """The median pixel's SD over the true one, and the rms error of the mean, in SDs."""
    images = np.asarray(draws.images, float) * unit
    error = (np.asarray(draws.center, float) * unit - exact.mean) / exact.sd
    return np.median(images.std(axis=0, ddof=1) / exact.sd), np.sqrt(np.mean(error**2))


@uq.pytree
class Wiener:
    """The exact denoiser of a Gaussian prior."""

    variance: jax.Array

    def __call__(self, image, sigma):
        gain = 1 / (1 + (sigma / jnp.sqrt(self.variance)) ** 2)
        return gain * image if jnp.ndim(gain) == 0 else filter_image(image, gain)


def toy(shape=SHAPE):
    """With the prior N(0, 1), each pixel's posterior is N(0.8, 0.2)."""
    return direct(np.ones(shape), 0.5)
