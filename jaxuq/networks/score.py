"""The noise-conditional score network (Song and Ermon 2019)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import filter_image
from jaxuq.core.checks import require_positive, require_shape
from jaxuq.core.pytree import assign, pytree, replace, static
from jaxuq.core.trained import Frozen, Trained
from jaxuq.networks.denoisers import Denoising, UNetDenoiser, rough
from jaxuq.networks.layers import Conv, generator
from jaxuq.networks.unet import WIDTHS

LEVELS = np.arange(-6, 5, dtype=np.float32)  # of log(sigma / scale), at which it has a feature


@pytree
class ScoreNetwork(Denoising):
    """The mean of the image given a noisy one: a denoiser, whose `score` drives diffusion.

    score(x, sigma) = (D(x, sigma) - x) / sigma^2 (Song and Ermon 2019). `widths` and `nonnegative`
    are as for `UNetDenoiser`.

    Without `scale` it sees only image / sigma, and so learns a prior that is the same in any units.
    With it, the images' typical rms, it also sees sigma / scale and learns their true size. With
    `variance`, a number or a power spectrum as for `GaussianPrior`, it starts as the exact denoiser
    of that prior and learns a correction (Remy et al. 2023).
    """

    body: UNetDenoiser
    level: Conv | None
    variance: Frozen | None
    scale: float | None = static()
    trained: Trained = static()

    def __init__(
        self,
        key: Array,
        widths: Sequence[int] = WIDTHS,
        nonnegative: bool = False,
        *,
        scale: float | None = None,
        variance: ArrayLike | None = None,
    ) -> None:
        require_positive(scale=scale, variance=variance)
        if scale is None and variance is not None:
            scale = np.sqrt(np.mean(variance, dtype=float))
        body_key, level_key = jax.random.split(key)
        level = Conv(generator(level_key), len(LEVELS), widths[0]) if scale else None
        assign(self, body=UNetDenoiser(body_key, widths, nonnegative), level=level)
        assign(self, variance=None if variance is None else Frozen(jnp.asarray(variance, float)))
        assign(self, scale=scale and float(scale), trained=Trained())

    @classmethod
    def from_denoiser(cls, denoiser: UNetDenoiser) -> ScoreNetwork:
        """One with no scale, that starts from these weights."""
        trained = Trained(card=f"It started from {denoiser.trained.card}")
        body = replace(denoiser, shrink=0.0, trained=Trained())
        parts = {"body": body, "level": None, "variance": None, "scale": None, "trained": trained}
        return assign(object.__new__(cls), **parts)

    def score(self, image: Array, sigma: ArrayLike) -> Array:
        """The gradient of the log density of noisy images, by Tweedie's formula."""
        return (self(image, sigma) - image) / sigma / sigma

    @jax.jit
    def _in_any_units(self, image: Array, sigma: Array) -> Array:
        x, context = image / sigma, jnp.zeros(())
        if self.level and self.scale:
            context = self.level(jnp.tanh(jnp.log(sigma / self.scale) - LEVELS))
        return sigma * self.body.finish(self._start(x, sigma) - self.body.correction(x, context))

    def _start(self, x: Array, sigma: Array) -> Array:
        if self.variance is None:
            return rough(x)
        gain = 1 / (1 + (sigma / jnp.sqrt(self.variance.value)) ** 2)
        if gain.ndim == 0:
            return gain * x
        require_shape("an image for this power spectrum", x, gain.shape)
        return filter_image(x, gain)
