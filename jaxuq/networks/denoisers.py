"""Networks called as `denoiser(image, sigma)`. They see image / sigma, so work in any units.

The two parts of a complex image are denoised one by one, and a large image in tiles.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.checks import require_count, require_plane, require_positive
from jaxuq.core.pytree import assign, pytree, replace, static
from jaxuq.core.trained import Trained
from jaxuq.networks.layers import Conv, fold, generator, pool, saturate, smooth, unfold
from jaxuq.networks.lipschitz import convolution_bound
from jaxuq.networks.tiles import in_parts
from jaxuq.networks.unet import WIDTHS, UNet


class Denoising:
    trained: Trained

    def __call__(self, image: Array, sigma: ArrayLike) -> Array:
        require_plane(jnp.shape(image))
        require_positive(sigma=sigma)
        return self._in_any_units(image, sigma)

    @jax.jit
    def _in_any_units(self, image: Array, sigma: ArrayLike) -> Array:
        if jnp.iscomplexobj(image):
            parts = jnp.stack([image.real, image.imag]) / sigma
            return jax.lax.complex(*jax.lax.map(self._denoise, parts)) * sigma
        return self._denoise(image / sigma) * sigma

    def conditions(self, image: Array, sigma: ArrayLike) -> dict[str, Array]:
        """What is compared with the trained range."""
        # Noise alone has peaks of about 4 sigma.
        return {"peak over sigma": jnp.maximum(jnp.abs(image).max() / sigma, 4)}

    def _denoise(self, x: Array) -> Array:
        """For noise of rms 1."""
        raise NotImplementedError


@pytree
class UNetDenoiser(Denoising):
    """A U-Net that finds the noise from the image's detail at each scale, at any brightness.

    D(x, sigma) = sigma N(x / sigma), for a U-Net N (Ronneberger, Fischer and Brox 2015). `widths`
    are its channels at each scale, finest first, and `nonnegative` clips its result at 0.

    It ends by soft thresholding at `shrink` times sigma. In plug-and-play its slightest bias would
    otherwise grow into a glow that the instrument cannot see. Training would learn to undo that, so
    use `with_shrink` afterwards.
    """

    enter: Conv
    unet: UNet
    bands: list[Conv]
    leave: Conv
    nonnegative: bool = static()
    trained: Trained = static()
    shrink: float = static(default=0.0)

    def __init__(
        self, key: Array, widths: Sequence[int] = WIDTHS, nonnegative: bool = False
    ) -> None:
        rng = generator(key)
        assign(self, unet=UNet(rng, widths), nonnegative=nonnegative, trained=Trained())
        assign(self, shrink=0.0)
        assign(self, enter=Conv(rng, 16, widths[0]), leave=Conv(rng, widths[0], 4, gain=0))
        assign(self, bands=[Conv(rng, 2, width, gain=0.3) for width in widths[1:]])

    def with_shrink(self, shrink: float) -> UNetDenoiser:
        """A copy that ends by soft thresholding at `shrink` times sigma."""
        if not 0 <= shrink < math.inf:
            raise ValueError(f"shrink must be finite and not negative, not {shrink}")
        return replace(self, shrink=float(shrink))

    @property
    def grain(self) -> int:
        """The side of its coarsest cell, in pixels."""
        return 2 ** len(self.unet.widths)

    @property
    def reach(self) -> int:
        """How far a pixel's result looks, in pixels."""
        return 4 * self.grain

    def _denoise(self, x: Array) -> Array:
        return in_parts(self, x)

    def local(self, x: Array) -> Array:
        """One tile, denoised. Its noise has rms 1."""
        return self.finish(rough(x) - self.correction(x))

    def finish(self, x: Array) -> Array:
        """The last step: soft thresholding, and the clip at 0 if it is nonnegative."""
        if self.nonnegative:
            return jax.nn.relu(x - self.shrink)
        return x - jnp.clip(x, -self.shrink, self.shrink) if self.shrink else x

    def correction(self, x: Array, context: ArrayLike = 0) -> Array:
        """The learned part of the noise, whose rms is 1. `context` joins the first features."""
        pyramid = [pool(x)]
        for scale, _ in enumerate(self.bands):
            pyramid.append(pool(pyramid[scale]))

        def add_band(count: int, scale: int, features: Array) -> Array:
            if count >= len(self.bands):  # on the way up
                return features
            image = 2 ** (scale + 1) * pyramid[scale]  # its noise has rms 1 too
            seen = jnp.stack([image - smooth(image), image / 2], axis=-1)
            return features + self.bands[count](saturate(seen))

        image, detail = fold(x), fold(x - smooth(x))
        inputs = saturate(detail), saturate(image / 2), *map(_compress, (detail, image))
        features = self.unet(self.enter(jnp.concatenate(inputs, axis=-1)) + context, add_band)
        return unfold(self.leave(features), x.shape)[..., 0]


@pytree
class LipschitzDenoiser(Denoising):
    """image - R(image), where R is certain to be `lipschitz`-Lipschitz (Ryu et al. 2019).

    R has `depth` convolutions, with `width` channels between them. Each kernel is divided by a
    bound on its convolution's norm that holds at every image size.
    """

    layers: list[Conv]
    lipschitz: float = static()
    is_normalised: bool = static()
    trained: Trained = static()
    grain = 2

    def __init__(
        self, key: Array, width: int = 32, depth: int = 5, lipschitz: float = 0.99
    ) -> None:
        require_count("width", width)
        require_count("depth", depth)
        require_positive(lipschitz=lipschitz)
        rng, sizes = generator(key), [4, *[width] * (depth - 1), 4]
        layers = [Conv(rng, a, b, 3) for a, b in itertools.pairwise(sizes)]
        assign(self, layers=layers, lipschitz=lipschitz, is_normalised=False, trained=Trained())

    def prepared(self) -> Any:
        """The same function with the division done, to call many times. Not to be trained."""
        if self.is_normalised:
            return self
        layers = [replace(c, kernel=c.kernel / convolution_bound(c.kernel)) for c in self.layers]
        return replace(self, layers=layers, is_normalised=True)

    @property
    def reach(self) -> int:
        """How far a pixel's result looks, in pixels."""
        return 2 * len(self.layers)

    def _denoise(self, x: Array) -> Array:
        return in_parts(self, x)

    def local(self, x: Array) -> Array:
        """One tile, denoised. Its noise has rms 1."""
        *hidden, last = self.prepared().layers
        features = fold(x)
        for layer in hidden:
            features = _sort_pairs(layer(features))
        return x - self.lipschitz * unfold(last(features), x.shape)[..., 0]


def rough(x: Array) -> Array:
    """What an untrained network makes of an image with noise of rms 1."""
    return x - 0.7 * saturate(x - smooth(x))


def _compress(x: Array) -> Array:
    return jnp.arcsinh(x / 4)


def _sort_pairs(x: Array) -> Array:
    """Unlike a ReLU, sorting keeps the gradient's norm, which the kernels cannot make up."""
    a, b, odd = jnp.split(x, [x.shape[-1] // 2, x.shape[-1] // 2 * 2], axis=-1)
    return jnp.concatenate([jnp.maximum(a, b), jnp.minimum(a, b), odd], axis=-1)
