"""Random invertible changes of an image that leave it as plausible as it was.

Each is called as `transform(key, x)`, and undone by `transform(key, x, inverse=True)`.
"""

from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import filter_image, squared_frequency
from jaxuq.core.checks import require_plane, require_positive
from jaxuq.core.pytree import pytree, static


class Transform(Protocol):
    def __call__(self, key: Array, x: Array, /, *, inverse: bool = False) -> Array: ...


@pytree
class Shift:
    """A cyclic shift by up to `pixels` along each axis, or by any amount if that is None."""

    pixels: int | None = static(default=2)

    def __post_init__(self) -> None:
        require_positive(pixels=self.pixels)

    def __call__(self, key: Array, x: Array, *, inverse: bool = False) -> Array:
        low, high = (0, x.shape) if self.pixels is None else (-self.pixels, self.pixels + 1)
        shift = jax.random.randint(key, (x.ndim,), low, jnp.asarray(high))
        return jnp.roll(x, -shift if inverse else shift, tuple(range(x.ndim)))


@pytree
class Flip:
    """A mirror image along each axis, half the time."""

    def __call__(self, key: Array, x: Array, *, inverse: bool = False) -> Array:
        for axis, flip in enumerate(jax.random.bernoulli(key, shape=(x.ndim,))):
            x = jnp.where(flip, jnp.flip(x, axis), x)
        return x


@pytree
class Turn:
    """Any number of quarter turns, or of half turns if the image is not square."""

    def __call__(self, key: Array, x: Array, *, inverse: bool = False) -> Array:
        quarter, half = jax.random.bernoulli(key, shape=(2,))
        axes = tuple(range(x.ndim))[-2:]
        x = jnp.where(half, jnp.flip(x, axes), x)
        if x.ndim > 1 and x.shape[-1] == x.shape[-2]:
            x = lax.select(quarter, jnp.rot90(x, -1 if inverse else 1, (-2, -1)), x)
        return x


@pytree
class Rotate:
    """A rotation about the centre by up to `degrees`, as three shears that lose nothing.

    A small one keeps an object where the coils or the detector see it, and still moves its
    frequencies into the gaps between lines or views.
    """

    degrees: float = 5.0

    def __post_init__(self) -> None:
        require_positive(degrees=self.degrees)

    def __call__(self, key: Array, x: Array, *, inverse: bool = False) -> Array:
        require_plane(x.shape, "Rotate")
        angle = jnp.radians(self.degrees) * jax.random.uniform(key, minval=-1)
        angle = -angle if inverse else angle
        x = _shear(x, -jnp.tan(angle / 2))
        return _shear(_shear(x.T, jnp.sin(angle)).T, -jnp.tan(angle / 2))


def _shear(x: Array, slope: Array) -> Array:
    rows, columns = x.shape
    # The fastest wave of an even length cannot move and stay real.
    waves = np.where(2 * np.arange(columns) == columns, 0, np.fft.fftfreq(columns))
    moves = slope * (jnp.arange(rows)[:, None] - (rows - 1) / 2)
    moved = jnp.fft.ifft(jnp.fft.fft(x) * jnp.exp(-2j * np.pi * moves * waves.astype(moves.dtype)))
    return moved if jnp.iscomplexobj(x) else moved.real


@pytree
class Shelf:
    """A radial filter that turns the low or the high frequencies down by up to `depth` times.

    Its gain is 1 - (1 - depth^-u) cut, for a uniform u and a cut that is a Gaussian in frequency or
    1 minus that (Cherif et al.). The corner frequency is random. Turning low frequencies down makes
    negative pixels, so with a positive reconstructor set `low=False`.
    """

    depth: float = 2.0
    low: bool = static(default=True)

    def __post_init__(self) -> None:
        require_positive(depth=self.depth)

    def __call__(self, key: Array, x: Array, *, inverse: bool = False) -> Array:
        side, place, amount = jax.random.uniform(key, (3,), x.real.dtype)
        corner = 0.02 * 10**place  # cycles per pixel
        below = jnp.exp(-squared_frequency(x.shape) / (2 * corner**2))
        cut = jnp.where(self.low & (side < 0.5), below, 1 - below)
        gain = 1 - (1 - self.depth**-amount) * cut
        return filter_image(x, 1 / gain if inverse else gain)


SYMMETRIES: tuple[Transform, ...] = (Shift(), Flip(), Turn())
