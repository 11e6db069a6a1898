"""Sources of examples. Each is called as `source(key)`, under `jit`, and they nest."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import peak_of
from jaxuq.core.checks import as_shape, require_positive
from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import as_pytree, assign, pytree, static
from jaxuq.samplers.transforms import Flip, Turn

Images = Callable[[Array], Array]

TRIES = 8  # crops, of which one is taken, brighter ones more often


@pytree
class Crops:
    """`(key) -> image`: a random crop of one of your images, flipped and turned.

    `images` are 2-D and of one size: an array, a list, or `jaxuq.radio.read_skies(...)`.
    """

    images: Array
    shape: tuple[int, ...] = static()

    def __init__(self, images: Iterable[Any], shape: tuple[int, ...] | None = None) -> None:
        stack = [np.asarray(image) for image in images]
        if len(shapes := {image.shape for image in stack}) != 1 or stack[0].ndim != 2:
            raise ValueError(
                f"images must be 2-D and of one size, not {sorted(shapes)[:3] or 'none'}"
            )
        for index, image in enumerate(stack):
            if np.iscomplexobj(image) or not np.isfinite(image.astype(np.float32)).all():
                raise ValueError(f"image {index} is complex, or holds NaN or infinity")
        shape = as_shape(stack[0].shape if shape is None else shape)
        if len(shape) != 2 or np.any(np.greater(shape, stack[0].shape)):
            raise ValueError(f"crops of {shape} do not fit in images of {stack[0].shape}")
        assign(self, images=jax.device_put(np.stack(stack, dtype=np.float32)), shape=shape)

    def __call__(self, key: Array) -> Array:
        place_key, choice_key, flip_key, turn_key = jax.random.split(key, 4)
        room = np.subtract(self.images.shape, (1, *self.shape)) + 1
        corners = jax.random.randint(place_key, (TRIES, 3), 0, room)
        corners = corners.at[:, 0].set(corners[0, 0])
        crops = jax.vmap(lambda at: lax.dynamic_slice(self.images, at, (1, *self.shape))[0])(
            corners
        )
        choice = jax.random.categorical(choice_key, jnp.log(jnp.abs(crops).max(axis=(1, 2))))
        return Turn()(turn_key, Flip()(flip_key, crops[choice]))


@pytree
class Through:
    """`(key) -> (observation, truth)`: images seen through the instrument of `obs`.

    They are in its units. Each is brightened by a factor that is log-uniform in `gains`, which
    varies the signal-to-noise ratio.
    """

    images: Images
    obs: Any
    gains: tuple[float, float]

    def __init__(
        self, images: Images, obs: Observation, gains: tuple[float, float] = (1, 1)
    ) -> None:
        require_positive(gains=gains)
        assign(self, images=as_pytree(images), obs=obs, gains=gains)

    def __call__(self, key: Array) -> tuple[Observation, Array]:
        image_key, gain_key, noise_key = jax.random.split(key, 3)
        truth = _log_uniform(gain_key, *self.gains) * self.images(image_key)
        return self.obs.simulate(noise_key, truth), truth


@pytree
class Noisy:
    """`(key) -> (noisy, sigma, truth)`, with the image's peak over sigma log-uniform in a range.

    If the range `sigma` is given, sigma itself is log-uniform in it, whatever the image.
    """

    images: Images
    peak_to_sigma: tuple[float, float]
    sigma: tuple[float, float] | None

    def __init__(
        self,
        images: Images,
        peak_to_sigma: tuple[float, float] = (2, 3e3),
        *,
        sigma: tuple[float, float] | None = None,
    ) -> None:
        require_positive(peak_to_sigma=peak_to_sigma, sigma=sigma)
        assign(self, images=as_pytree(images), peak_to_sigma=peak_to_sigma, sigma=sigma)

    def __call__(self, key: Array) -> tuple[Array, Array, Array]:
        image_key, level_key, noise_key = jax.random.split(key, 3)
        truth = self.images(image_key)
        level = _log_uniform(level_key, *(self.sigma or self.peak_to_sigma))
        sigma = level if self.sigma else peak_of(truth) / level
        return truth + sigma * jax.random.normal(noise_key, truth.shape), sigma, truth


def _log_uniform(key: Array, low: Any, high: Any) -> Array:
    return low * (high / low) ** jax.random.uniform(key)
