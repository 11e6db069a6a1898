"""An observation reduced to what a linear-Gaussian likelihood needs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import dot, require_shape
from jaxuq.core.pytree import pytree, replace, static
from jaxuq.operators.convolution import Convolution


@pytree
class NoiseBank:
    """Dirty images of independent pure noise, from which `simulate` mixes new ones.

    A mix by a unit vector has the exact law of the noise. (The square root of the kernel would
    not do: its spectrum is negative in places.)
    """

    images: Array  # (K, *shape), in units of `noise`
    gram: Array  # (K, K), weighted inner products of the noise behind the images
    unused: Array  # (K, K), projects on mixes independent of the observation's own noise

    def draw(self, key: Array) -> tuple[Array, Array, "NoiseBank"]:
        """A dirty image of noise, its chi-squared, and the bank of what is independent of it."""
        normal = jax.random.normal(key, self.gram.shape[:1], self.gram.dtype)
        mix = jnp.sum(self.unused * normal, axis=1)
        # A spent bank has only rounding errors left. It gives NaN, which a status reports.
        mix = jnp.where(jnp.trace(self.unused) > 0.5, mix / jnp.linalg.norm(mix), jnp.nan)
        used = jnp.outer(mix, mix)
        image = jnp.tensordot(mix, self.images, 1, precision="highest")
        return image, dot(used, self.gram), replace(self, unused=self.unused - used)


@pytree
class Compressed:
    """An Observation that costs a few FFTs a call, whatever the number of measurements.

    Made by `Measurements.compress`. The likelihood is expanded about an `anchor` image, where the
    residual and chi-squared were computed from the data. Near it they keep their digits.
    """

    convolution: Any  # the normal operator
    eigenvalues: Array  # of the nearest periodic convolution
    anchor: Array
    anchor_residual: Array
    anchor_chi2: Array
    noise: Array
    dof: Array
    bank: NoiseBank | None
    nonnegative: bool = static()
    prior: Any = None

    @property
    def is_convolution(self) -> bool:
        return isinstance(self.convolution, Convolution)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.convolution.shape

    @property
    def dtype(self) -> Any:
        return self.anchor.dtype

    @jax.jit
    def chi2(self, x: Array) -> Array:
        both = self.anchor_residual + self.residual(x)
        return self.anchor_chi2 - dot((x - self.anchor) / self.noise, both / self.noise)

    @jax.jit
    def normal(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self.convolution(x)

    @jax.jit
    def residual(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self.anchor_residual - self.convolution(x - self.anchor)

    def simulate(self, key: Array, x: Array) -> "Compressed":
        require_shape("the image", x, self.shape)
        if self.bank is None:
            raise ValueError("this observation has no noise to simulate: give compress() a key")
        image, chi2, bank = self.bank.draw(key)
        anchor, residual = jnp.asarray(x, self.dtype), self.noise * image
        return replace(self, anchor=anchor, anchor_residual=residual, anchor_chi2=chi2, bank=bank)

    def rescale(self, s: ArrayLike) -> "Compressed":
        anchor, residual = self.anchor / s, self.anchor_residual / s
        scaled = replace(self, anchor=anchor, anchor_residual=residual, noise=self.noise / s)
        return replace(scaled, prior=self.prior and self.prior.rescale(s))

    def spectrum(self) -> Array:
        return self.eigenvalues
