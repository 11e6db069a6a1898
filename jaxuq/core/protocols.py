"""What each kind of object must offer. Anything with these members works with the rest."""

from collections.abc import Callable
from typing import Any, Protocol, Self, runtime_checkable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.checks import signature
from jaxuq.core.results import Draws, Estimate, Interval

Shape = tuple[int, ...]
Line = Callable[[Array], tuple[Array, Array]]
Lines = Callable[[Array, Array, Array], Line]


class Operator(Protocol):
    """A linear map A to real or complex data, from a real image unless it `is_complex`."""

    @property
    def shape(self) -> Shape: ...

    def forward(self, x: Array) -> Array:
        """A x."""

    def adjoint(self, y: Array) -> Array:
        """The image with Re <x, adjoint(y)> = Re <forward(x), y> for every x."""


@runtime_checkable
class FourierOperator(Protocol):
    """An Operator whose A^H W A is a convolution, so that its observations can be compressed."""

    def diagonal(self, weight: Array) -> Array:
        """The value on the diagonal of A^H W A."""

    def point_spread(self, weight: Array) -> Array:
        """The kernel of A^H W A, lag 0 first, on a periodic grid that holds the image."""

    def precise(self) -> Any:
        """The same operator, accurate to the rounding of its results."""


@runtime_checkable
class CompressibleOperator(Protocol):
    """An Operator whose A^H W A is no convolution, but also needs no data."""

    def normal_operator(self, weight: Array) -> Any:
        """A pytree with the image's `shape` that applies A^H W A when it is called."""

    def precise(self) -> Any:
        """The same operator, accurate to the rounding of its results."""


@runtime_checkable
class SpectralOperator(Protocol):
    """An Operator that knows what `Measurements` would estimate from random images.

    It may also have `diagonal(weight)`, the mean of the diagonal of A^H W A.
    """

    def spectrum(self, weight: Array) -> Array:
        """A Fourier-diagonal approximation of A^H W A, laid out as `fftn` of an image."""


class Observation(Protocol):
    """Instrument, data and noise: all that an algorithm may see.

    W holds the weights, 1 / variance of each real component of the data y. If `normal` is a
    convolution, declare `is_convolution = True`, and local credible intervals take a shortcut.
    If the instrument is not linear, declare `is_linear = False`. A is then its Jacobian: at x in
    `residual`, and at an empty image elsewhere.
    """

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> Any: ...

    @property
    def noise(self) -> Array:
        """(mean diagonal of A^H W A)^(-1/2). In radio, the thermal rms in Jy/beam."""

    @property
    def dof(self) -> Array:
        """The number of real measurements, without those of zero weight."""

    def chi2(self, x: Array) -> Array:
        """The sum of w |y - A x|^2."""

    def normal(self, x: Array) -> Array:
        """noise^2 A^H W A x. In radio, convolution with the PSF of unit peak."""

    def residual(self, x: Array) -> Array:
        """noise^2 A^H W (y - A x). At x = 0, the dirty image."""

    def simulate(self, key: Array, x: Array) -> Self:
        """The same instrument looking at x, with new noise."""

    def rescale(self, s: ArrayLike) -> Self:
        """The same problem, for x / s."""

    def spectrum(self) -> Array:
        """A Fourier-diagonal approximation of `normal`, laid out as `fftn` of an image."""


def dirty_image(obs: Observation) -> Array:
    """noise^2 A^H W y: the data projected back, scaled so that a point keeps its height."""
    return obs.residual(jnp.zeros(obs.shape, obs.dtype))


def is_linear(obs: Any) -> bool:
    return getattr(obs, "is_linear", True)


def require_keyed(method: Any) -> None:
    """A Reconstructor can take two arguments too, and would fail far from the cause."""
    if callable(method) and next(iter(signature(method).parameters), None) == "obs":
        raise TypeError(
            f"{type(method).__name__} makes one image, with no error bars: wrap it, as in "
            "Spread(Bootstrap(method))"
        )


def require_linear(obs: Observation, user: str) -> None:
    if not is_linear(obs):
        raise ValueError(
            f"{user} needs a linear instrument, and this one is not; MAP, PnP, Bootstrap and the "
            "Langevin samplers take it"
        )


def require_real(obs: Observation, user: str) -> None:
    if jnp.issubdtype(obs.dtype, jnp.complexfloating):
        raise ValueError(
            f"{user} takes real images, and these are complex; for MRI, observe with real=True"
        )


class Denoiser(Protocol):
    """Removes white Gaussian noise of rms `sigma`, in the image's units."""

    def __call__(self, image: Array, sigma: Any, /) -> Array: ...


class Reconstructor(Protocol):
    """Makes one image from an observation."""

    def __call__(self, obs: Observation, /) -> Estimate: ...


class Sampler(Protocol):
    """Draws plausible images for an observation."""

    def __call__(self, key: Array, obs: Observation, /) -> Draws: ...


class Uncertainty(Protocol):
    """Makes an image with error bars from an observation."""

    def __call__(self, key: Array, obs: Observation, /) -> Interval: ...


class Rule(Protocol):
    """Turns scores (images, pixels) into the least scale whose miss rate is acceptable."""

    def __call__(self, scores: Any, mask: Any = None, /) -> Any: ...


class Prior(Protocol):
    """A density exp(-g(x)) on images. `MAP` needs it to be of one of the next three kinds.

    Credible regions need it to declare `is_convex = True`. If it has `terms(x)`, an array that sums
    to g(x), they subtract those one by one, and so keep their digits on bright images.
    """

    def potential(self, x: Array) -> Array:
        """g(x)."""

    def adapt(self, obs: Observation) -> Self:
        """The prior with its automatic settings chosen for this observation."""

    def rescale(self, s: ArrayLike) -> Self:
        """The same prior, for x / s."""


@runtime_checkable
class SmoothPrior(Prior, Protocol):
    """A Prior whose g has a gradient."""

    def gradient(self, x: Array) -> Array:
        """The gradient of g. `jax.grad(self.potential)(x)` will do."""

    def curvature(self, shape: Shape) -> Array:
        """A Fourier-diagonal upper bound on the Hessian of g, laid out as `fftn` of an image."""


@runtime_checkable
class ProximalPrior(Prior, Protocol):
    """A Prior with a proximal map: the z that minimises step g(z) + |z - x|^2 / 2."""

    def prox(self, x: Array, step: ArrayLike) -> Array:
        """The z that minimises step g(z) + |z - x|^2 / 2."""


@runtime_checkable
class AnalysisPrior(Prior, Protocol):
    """g(x) = h(K x), for a linear K and a convex h."""

    def analyse(self, x: Array) -> Array:
        """K x: images, stacked along the first axis."""

    def synthesise(self, u: Array) -> Array:
        """The transpose of K."""

    def power(self, shape: Shape) -> Array:
        """A Fourier-diagonal upper bound on K^T K, laid out as `fftn` of an image."""

    def dual_prox(self, u: Array, step: ArrayLike) -> Array:
        """The proximal map of h's conjugate. For a norm, the projection on its dual ball."""


@runtime_checkable
class LocalPrior(Prior, Protocol):
    """A Prior that can tell how g changes with a small block, without a pass over the image."""

    def lines(self, x: Array) -> Lines:
        """`line(corner, offset, direction)(t)`: g(x + offset + t direction) - g(x) and its slope.

        The two patches have their first pixel at `corner`, and are zero beyond the image.
        """
