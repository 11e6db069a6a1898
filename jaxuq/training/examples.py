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

    Each image is as likely as any other, and within it brighter crops are taken more often.

    Args:
        images: 2-D ones: an array, a list, or `jaxuq.radio.read_skies(...)`. If their sizes differ,
            each is stored padded to the most rows and the most columns of any.
        shape: Of a crop, which must fit in every image. By default that of the images, if they all
            have the same.
    """

    images: Array
    shape: tuple[int, ...] = static()
    sizes: Array | None = None  # of each image, if they differ. Then `images` are padded

    def __init__(self, images: Iterable[Any], shape: tuple[int, ...] | None = None) -> None:
        stack = [np.asarray(image) for image in images]
        shapes = sorted({image.shape for image in stack})
        if {len(size) for size in shapes} != {2}:
            others = [size for size in shapes if len(size) != 2]
            raise ValueError(f"images must be 2-D, not {others[:3] or 'none'}")
        if shape is None and len(shapes) > 1:
            raise ValueError(f"images of different sizes, {shapes[:3]}, need a shape for the crops")
        for index, image in enumerate(stack):
            if np.iscomplexobj(image) or not np.isfinite(image.astype(np.float32)).all():
                raise ValueError(f"image {index} is complex, or holds NaN or infinity")
        shape = as_shape(shapes[0] if shape is None else shape)
        for size in shapes:
            if len(shape) != 2 or np.any(np.greater(shape, size)):
                raise ValueError(f"crops of {shape} do not fit in images of {size}")
        padded = np.zeros((len(stack), *np.max(shapes, axis=0)), np.float32)
        for room, image in zip(padded, stack, strict=True):
            room[: image.shape[0], : image.shape[1]] = image
        sizes = jnp.asarray([image.shape for image in stack]) if len(shapes) > 1 else None
        assign(self, images=jax.device_put(padded), shape=shape, sizes=sizes)

    def __call__(self, key: Array) -> Array:
        place_key, choice_key, flip_key, turn_key = jax.random.split(key, 4)
        room = np.subtract(self.images.shape, (1, *self.shape)) + 1
        corners = jax.random.randint(place_key, (TRIES, 3), 0, room)
        index = corners[0, 0]
        if self.sizes is not None:
            within = self.sizes[index] - np.array(self.shape) + 1
            corners = jax.random.randint(place_key, (TRIES, 3), 0, jnp.append(room[0], within))
        crop = lambda corner: lax.dynamic_slice(self.images, corner, (1, *self.shape))[0]
        crops = jax.vmap(crop)(corners.at[:, 0].set(index))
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
        truth = log_between(*self.gains, jax.random.uniform(gain_key)) * self.images(image_key)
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
        level = log_between(*(self.sigma or self.peak_to_sigma), jax.random.uniform(level_key))
        sigma = level if self.sigma else peak_of(truth) / level
        return truth + sigma * jax.random.normal(noise_key, truth.shape), sigma, truth


def log_between(low: Any, high: Any, share: Any) -> Any:
    """That share of the way from `low` to `high`, on a logarithmic scale."""
    return low * (high / low) ** share
