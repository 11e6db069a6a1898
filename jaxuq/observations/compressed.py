"""An observation reduced to what a linear-Gaussian likelihood needs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import dot
from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import is_traced, pytree, replace, static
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

    def draw(self, key: Array) -> tuple[Array, Array, NoiseBank]:
        """A dirty image of noise, its chi-squared, and the bank of what is independent of it."""
        normal = jax.random.normal(key, self.gram.shape[:1], self.gram.dtype)
        mix = jnp.sum(self.unused * normal, axis=1)
        # A spent bank has only rounding errors left. It gives NaN, which a status reports.
        mix = jnp.where(jnp.trace(self.unused) > 0.5, mix / jnp.linalg.norm(mix), jnp.nan)
        used = jnp.outer(mix, mix)
        image = jnp.tensordot(mix, self.images, 1, precision="highest")
        return image, dot(used, self.gram), replace(self, unused=self.unused - used)


class Sums(NamedTuple):
    """The parts of a `Compressed` that add up over its samples, in one unit of noise."""

    response: Array
    eigenvalues: Array
    residual: Array
    chi2: Array
    noise_images: Array | None
    gram: Array | None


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
        return type(self.convolution) is Convolution

    @property
    def shape(self) -> tuple[int, ...]:
        return self.convolution.shape

    @property
    def dtype(self) -> Any:
        return self.anchor.dtype

    @jax.jit
    def chi2(self, x: Array) -> Array:
        return self._chi2(x, self.residual(x))

    @jax.jit
    def normal(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self.convolution(x)

    @jax.jit
    def residual(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self.anchor_residual - self.convolution(x - self.anchor)

    @property
    def has_approximation(self) -> bool:
        """Whether `normal` needs a pass over the samples, as in a wide field."""
        return hasattr(self.convolution, "approximation")

    @property
    def approximate(self) -> Compressed:
        """With any approximation as its normal operator. It is exact at the anchor."""
        return replace(
            self, convolution=getattr(self.convolution, "approximation", self.convolution)
        )

    def about(self, x: Array) -> Compressed:
        """`approximate`, anchored at x."""
        if not is_traced(self, x) and jnp.array_equal(x, self.anchor):
            return self.approximate
        # Not in one program, since a stream's normal operator runs on the host.
        residual = self.anchor_residual - self.convolution(x - self.anchor)
        return self.approximate.anchored(x, residual, self._chi2(x, residual))

    def anchored(self, x: Array, residual: Array, chi2: Array, **changes: Any) -> Compressed:
        """Expanded about x, where the data have this residual and chi-squared."""
        return replace(self, anchor=x, anchor_residual=residual, anchor_chi2=chi2, **changes)

    def noisier(self, factor: ArrayLike) -> Compressed:
        """The same data, with their noise taken to be `factor` times as large."""
        return replace(self, noise=self.noise * factor, anchor_chi2=self.anchor_chi2 / factor**2)

    @property
    def sums(self) -> Sums:
        bank = (self.bank.images, self.bank.gram) if self.bank else (None, None)
        linear = self.convolution.response, self.eigenvalues, self.anchor_residual
        return Sums(*linear, self.anchor_chi2, *bank)

    def with_sums(self, sums: Sums) -> Compressed:
        return replace(
            self,
            convolution=replace(self.convolution, response=sums.response),
            eigenvalues=sums.eigenvalues,
            anchor_residual=sums.residual,
            anchor_chi2=sums.chi2,
            bank=self.bank and replace(self.bank, images=sums.noise_images, gram=sums.gram),
        )

    def _chi2(self, x: Array, residual: Array) -> Array:
        both = self.anchor_residual + residual
        return self.anchor_chi2 - dot((x - self.anchor) / self.noise, both / self.noise)

    def simulate(self, key: Array, x: Array) -> Compressed:
        require_shape("the image", x, self.shape)
        if self.bank is None:
            raise ValueError("this observation has no noise to simulate: give compress() a key")
        image, chi2, bank = self.bank.draw(key)
        return self.anchored(jnp.asarray(x, self.dtype), self.noise * image, chi2, bank=bank)

    def rescale(self, s: ArrayLike) -> Compressed:
        anchor, residual = self.anchor / s, self.anchor_residual / s
        scaled = replace(self, anchor=anchor, anchor_residual=residual, noise=self.noise / s)
        return replace(scaled, prior=self.prior and self.prior.rescale(s))

    def spectrum(self) -> Array:
        return self.eigenvalues
