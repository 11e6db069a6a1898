"""The largest eigenvalue of an observation's normal operator, by the Lanczos method."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import divide, dot, filter_image, vary_like
from jaxuq.core.protocols import Observation, Shape, is_linear
from jaxuq.core.pytree import pytree

STEPS = 30
SAFETY = 1.02  # the estimate converges from below
BENDING = 4.0  # how many times stiffer than at an empty image a non-linear instrument may get


@pytree
class Whitened:
    """R (normal + extra) R, where `extra` and R^2 = `response` are Fourier-diagonal.

    Its norm says how far a step preconditioned by `response` may go.
    """

    obs: Observation
    extra: Array
    response: Array

    @property
    def shape(self) -> Shape:
        return self.obs.shape

    @property
    def dtype(self) -> Any:
        return self.obs.dtype

    @property
    def is_linear(self) -> bool:
        return is_linear(self.obs)

    def normal(self, x: Array) -> Array:
        half = jnp.sqrt(self.response)
        data = filter_image(self.obs.normal(filter_image(x, half)), half)
        return data + filter_image(x, self.extra * self.response)


@jax.custom_jvp
def operator_norm(obs: Observation | Whitened) -> Array:
    """An upper estimate of the largest eigenvalue of `obs.normal`."""
    return _margin(obs) * jnp.linalg.eigvalsh(_lanczos(obs)[0], symmetrize_input=False)[-1]


@operator_norm.defjvp
def _derivative(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """That of the Rayleigh quotient at the eigenvector, as the recurrence's own is unstable."""
    tridiagonal, basis = _lanczos(lax.stop_gradient(primals[0]))
    values, vectors = jnp.linalg.eigh(tridiagonal, symmetrize_input=False)
    top = jnp.tensordot(vectors[:, -1], basis, 1, precision="highest")
    quotient = lambda obs: dot(top, obs.normal(top)) / dot(top, top)
    margin = _margin(primals[0])
    return margin * values[-1], margin * jax.jvp(quotient, primals, tangents)[1]


def _margin(obs: Observation | Whitened) -> float:
    return SAFETY if is_linear(obs) else BENDING


def _lanczos(obs: Observation | Whitened) -> tuple[Array, Array]:
    """The lower triangle of the operator in a Krylov basis, and that basis."""

    def step(carry: tuple[Array, Array, Array], _: None) -> tuple[tuple, tuple[Array, ...]]:
        vector, previous, beta = carry
        image = obs.normal(vector) - beta * previous
        alpha = dot(image, vector)
        image -= alpha * vector
        beta = jnp.sqrt(dot(image, image))
        return (divide(image, beta), vector, beta), (alpha, beta, vector)

    vector = jax.random.normal(jax.random.key(0), obs.shape, obs.dtype)
    first = vary_like((vector / jnp.sqrt(dot(vector, vector)), 0 * vector, jnp.zeros(())), obs)
    alpha, beta, basis = lax.scan(step, first, length=STEPS)[1]
    return jnp.diag(alpha) + jnp.diag(beta[:-1], -1), basis
