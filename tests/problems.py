"""Small problems, and the dense matrices that tests compare with."""

import jax
import numpy as np

import jaxuq as uq

KEY = jax.random.key(0)


def error(found, expected):
    found, expected = np.asarray(found, complex), np.asarray(expected, complex)
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def dft_matrix(points, shape):
    pixels = np.indices(shape).reshape(len(shape), -1) - np.array(shape)[:, None] // 2
    return np.exp(-1j * np.asarray(points, float) @ pixels)


def random_points(count, dimensions=2, seed=0):
    return np.random.default_rng(seed).uniform(-np.pi, np.pi, (count, dimensions))


def blobs(shape, seed=0):
    """A positive image of peak about 1."""
    rng, grid = np.random.default_rng(seed), np.indices(shape)
    centers, widths = rng.uniform(0.25, 0.75, (3, 2, 1, 1)), rng.uniform(1, 2.5, 3)
    distances = ((grid - centers * np.reshape(shape, (2, 1, 1))) ** 2).sum(axis=1)
    return np.exp(-distances / (2 * widths[:, None, None] ** 2)).sum(axis=0).astype(np.float32)


def observe(operator, truth, weight, key=KEY, **options):
    return uq.Measurements(operator, operator.forward(truth), weight, **options).simulate(
        key, truth
    )


def ridge_prior(seed=0, size=(3, 5), strength=3.0, scale=2.0):
    """Three random filters, with uneven knots and splines that need not pass through zero."""
    rng = np.random.default_rng(seed)
    filters, knots = rng.normal(size=(3, *size)) / 3, np.sort(rng.uniform(-1, 1, 5))
    spline = np.cumsum(rng.uniform(0, 1, (3, 5)), axis=1) - 1.5
    return uq.RidgePrior(filters, knots, spline, strength, scale)


def identity(x):
    return x


def direct(data, sigma=1.0):
    """The observation y = x + noise."""
    return uq.Measurements(uq.Linear(identity, np.shape(data)), data, 1 / sigma**2)


@uq.pytree
class Dirty:
    """The simplest Reconstructor."""

    def __call__(self, obs):
        return uq.Estimate(obs.residual(jax.numpy.zeros(obs.shape)))
