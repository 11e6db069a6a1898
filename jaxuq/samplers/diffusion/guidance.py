"""Ways to bring the data into the reverse diffusion. None is exact; each says how it errs."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import divide, dot, filter_image, root, vary_like
from jaxuq.core.checks import require_count, require_positive
from jaxuq.core.conjugate_gradients import conjugate_gradient_steps
from jaxuq.core.pytree import is_traced, pytree, static
from jaxuq.reconstructors.admm import resolve


@pytree
class Model:
    """Prior and likelihood, with the noise as the unit."""

    denoiser: Any
    obs: Any
    spectrum: Array
    unit: Array

    def denoise(self, x: Array, sigma: Array) -> Array:
        return self.denoiser(self.unit * x, self.unit * sigma) / self.unit


def reverse_step(key: Array, x: Array, goal: Array, sigma: Array, lower: Array) -> Array:
    """From noise level sigma to `lower`, where `goal` is x + sigma^2 score."""
    share = 1 - (lower / sigma) ** 2
    sd = jnp.where(lower > 0, sigma * jnp.sqrt(share), 0)
    return x + share * (goal - x) + sd * jax.random.normal(key, x.shape, x.dtype)


class Guidance:
    """A state is a stack of images, of which the first is the draw."""

    steps: ClassVar[int]  # by default

    def start(self, x: Array) -> Array:
        """The first state, from an image of pure noise."""
        return x[None]

    def __call__(self, key: Array, model: Model, state: Array, sigma: Array, lower: Array) -> Array:
        raise NotImplementedError


@pytree
class AnnealedLangevin(Guidance):
    """Langevin steps on the prior blurred by the current noise, and an implicit step on the data.

    At level sigma it follows the score (D(x) - x) / sigma^2 + A^T (1 + blur sigma^2 A A^T)^-1 (y -
    A x), for the denoiser D and whitened data. With `blur` 1 the likelihood is blurred alike (Remy
    et al. 2023). With 0 it is exact, which is better calibrated. Either way the chain settles
    between distant modes while the prior is still blurred, so where the data tell modes apart,
    their weights lean toward the prior's.

    Args:
        step: In units of sigma^2. Near 2 it becomes unstable.
        inner_steps: Of conjugate gradients, for the step on the data.
    """

    step: float = 1.0
    blur: float = 0.0
    inner_steps: int = static(default=8)
    steps: ClassVar[int] = 500

    def __post_init__(self) -> None:
        require_positive(step=self.step)
        if not is_traced(self.blur) and not 0 <= float(self.blur) <= 1:
            raise ValueError(f"blur must be from 0 to 1, not {self.blur}")
        require_count("inner_steps", self.inner_steps)

    def start(self, x: Array) -> Array:
        return jnp.stack([x, 0 * x, 0 * x])

    def __call__(self, key: Array, model: Model, state: Array, sigma: Array, lower: Array) -> Array:
        x, z, before = state
        # The second term follows the cooling, so that what the data do not see never lags.
        length = self.step + (1 - (lower / sigma) ** 2) / 2
        # Each noise serves two steps (Leimkuhler and Matthews 2013), so that x holds as much of it
        # as the denoiser is told.
        white = jax.random.normal(key, x.shape, x.dtype)
        kick = lower * jnp.sqrt(self.step / 2) * (white + before)
        x += length * (model.denoise(x, sigma) - x) + kick
        # z is the data term's proximal point. Solving for it from the last, which fits the data,
        # makes a rough solution lag rather than blow up.
        size = (length + self.blur) * sigma**2
        defect = x - z + size * model.obs.residual(z)
        z += resolve(model.obs, model.spectrum, defect, size, self.inner_steps)
        return jnp.stack([x + length / (length + self.blur) * (z - x), z, white])


@pytree
class DPS(Guidance):
    """Diffusion posterior sampling (Chung et al. 2023): the likelihood of the denoised image.

    The guidance adds J^T A^T (y - A D(x)) to the score, for whitened data and the denoiser D with
    Jacobian J.

    It ignores how uncertain that image is, so it overfits the data and its draws are too narrow. A
    step too long for the data term is shortened, in place of the paper's weight to be tuned.
    """

    steps: ClassVar[int] = 400

    def __call__(self, key: Array, model: Model, state: Array, sigma: Array, lower: Array) -> Array:
        denoised, transpose = jax.vjp(lambda x: model.denoise(x, sigma), state[0])
        residual, fall = model.obs.residual(denoised), sigma**2 - lower**2
        unit = lax.stop_gradient(jnp.abs(residual).max())
        direction = divide(residual, unit)
        (pull,), size = transpose(direction), dot(direction, direction)
        # Along the step, roughly: the data term's, times the denoiser's squared gain.
        curvature = divide(dot(direction, model.obs.normal(direction)) * dot(pull, pull), size**2)
        pull *= unit * fall / (1 + fall * curvature)
        return reverse_step(key, state[0], denoised, sigma, lower)[None] + pull


@pytree
class MomentMatching(Guidance):
    """Take the image, given the noisy one, as Gaussian with the denoiser's covariance.

    It adds J^T A^T (1 + sigma^2 A J A^T)^-1 (y - A D(x)) to the score, for whitened data and the
    denoiser D with Jacobian J (Rozet et al. 2024).

    It is exact for a Gaussian prior. For others it merges the modes while they overlap, and a
    learned covariance need not be positive. Each inner step is a backward pass of the denoiser.
    """

    inner_steps: int = static(default=4)
    steps: ClassVar[int] = 150

    def __post_init__(self) -> None:
        require_count("inner_steps", self.inner_steps)

    def __call__(self, key: Array, model: Model, state: Array, sigma: Array, lower: Array) -> Array:
        x = state[0]
        denoised, transpose = jax.vjp(lambda x: model.denoise(x, sigma), x)
        covariance = lambda v: sigma**2 * transpose(v)[0]
        probe = jax.random.normal(jax.random.fold_in(key, 1), x.shape, x.dtype)
        variance = lax.stop_gradient(jnp.abs(dot(probe, covariance(probe))) / x.size)

        def search(residual: Array) -> tuple[Array, Array]:
            v = filter_image(residual, 1 / (1 + variance * model.spectrum))
            move = covariance(v)
            return move, v + model.obs.normal(move)

        goal = denoised + _least_residual(search, model.obs.residual(denoised), self.inner_steps)
        return reverse_step(key, x, goal, sigma, lower)[None]


@pytree
class SplitGibbs(Guidance):
    """Draw z given x and the data, then x given z by a short diffusion (Wu et al. 2024).

    The pair has the density p(x) exp(-chi2(z) / 2 - |z - x|^2 / (2 sigma^2)). At level sigma, x has
    the posterior of data whose noise is raised by sigma^2 A A^T, so it is exact in the limit. It
    spends `inner_steps` denoiser calls on each move, and so mixes slowly.
    """

    inner_steps: int = static(default=6)
    steps: ClassVar[int] = 150

    def __post_init__(self) -> None:
        require_count("inner_steps", self.inner_steps)

    def start(self, x: Array) -> Array:
        return jnp.stack([0 * x, 0 * x])

    def __call__(self, key: Array, model: Model, state: Array, sigma: Array, lower: Array) -> Array:
        (x, z), (key, *keys) = state, jax.random.split(key, self.inner_steps + 1)
        # A trapezoidal Langevin step leaves a Gaussian exactly invariant, and with this length all
        # but forgets the last z. Unlike perturbing the data, it needs no noise from the instrument.
        guess = 1 + sigma**2 * model.spectrum
        matvec = lambda v: filter_image(v, guess) + v + sigma**2 * model.obs.normal(v)
        noise = sigma * filter_image(jax.random.normal(key, x.shape, x.dtype), jnp.sqrt(guess))
        force = x - z + sigma**2 * model.obs.residual(z) + noise
        z += 2 * conjugate_gradient_steps(matvec, force, lambda v: filter_image(v, 1 / guess), 8)

        def down(x: Array, given: Any) -> tuple[Array, None]:
            key, sigma, lower = given
            return reverse_step(key, x, model.denoise(x, sigma), sigma, lower), None

        levels = sigma * jnp.linspace(1, 0, self.inner_steps + 1) ** 1.5
        return jnp.stack([lax.scan(down, z, (jnp.stack(keys), levels[:-1], levels[1:]))[0], z])


def _least_residual(search: Callable[[Array], tuple[Array, Array]], b: Array, steps: int) -> Array:
    """GMRES, as generalised conjugate residuals. `search` gives a move and its effect on b."""
    unit = lax.stop_gradient(jnp.abs(b).max())

    def step(carry: tuple[Array, Array, Array], index: Array) -> Any:
        total, residual, found = carry
        pair = jnp.stack(search(residual))
        size = dot(pair[1], pair[1])
        overlaps = jax.vmap(dot, (0, None))(found[:, 1], pair[1])
        pair -= jnp.tensordot(overlaps, found, 1, precision="highest")
        # Once solved, the rest is rounding error, and must not be scaled up.
        pair = divide(pair, root(dot(pair[1], pair[1]) + 1e-6 * size))
        length = dot(residual, pair[1])
        total, residual = total + length * pair[0], residual - length * pair[1]
        return (total, residual, found.at[index].set(pair)), None

    first = 0 * b, divide(b, unit), jnp.zeros((steps, 2, *b.shape), b.dtype)
    return unit * lax.scan(step, vary_like(first), jnp.arange(steps))[0][0]
