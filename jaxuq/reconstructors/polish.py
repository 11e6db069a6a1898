"""Fit an image's bright, sharp parts to the data, which a network leaves a few per cent out."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import divide, rms, root, vary_like
from jaxuq.core.protocols import Observation
from jaxuq.networks.layers import smooth

DOUBT = 0.3  # the SD of a pixel's error, over the image's fine detail there
MOST = 25.0  # times the noise: with more, rounding errors would move what is not measured
SPENT = 1e-6  # what is left of a vector that the basis already holds is rounding error


def polished(obs: Observation, image: Array, steps: int) -> Array:
    """Krylov steps toward the posterior mean, for independent errors about `image`.

    Where its detail is under the noise, it hardly moves. This calls the operator `steps` + 1
    times, and takes the noise as unit.
    """
    detail = root(smooth((image - smooth(image)) ** 2))
    sd = DOUBT * jnp.minimum(detail, jnp.abs(image))
    sd /= 1 + sd / MOST
    return image + sd * _solve(lambda u: sd * obs.normal(sd * u), sd * obs.residual(image), steps)


def _solve(matvec: Callable[[Array], Array], b: Array, steps: int) -> Array:
    """(1 + matvec)^-1 b in a Krylov basis that is kept orthogonal.

    Plain conjugate gradients lose that, and then amplify rounding errors a thousand times.
    """
    inner = functools.partial(jnp.tensordot, axes=b.ndim, precision="highest")
    combine = functools.partial(jnp.tensordot, axes=1, precision="highest")

    def extend(carry: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], Array]:
        basis, vector = carry
        size = rms(vector)
        for _ in range(2):
            vector -= combine(inner(basis, vector), basis)
        vector = divide(vector, jnp.sqrt(b.size) * (rms(vector) + SPENT * size))
        basis, image = basis.at[index].set(vector), matvec(vector)
        return (basis, image), inner(basis, image)

    start = vary_like((jnp.zeros((steps, *b.shape), b.dtype), b))
    (basis, _), lower = lax.scan(extend, start, jnp.arange(steps))
    matrix = jnp.eye(steps, dtype=b.dtype) + lower + jnp.tril(lower, -1).T
    return combine(jnp.linalg.solve(matrix, inner(basis, b)), basis)
