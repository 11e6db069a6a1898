"""The U-Net (Ronneberger, Fischer and Brox 2015) inside every learned method."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from jax import Array

from jaxuq.core.pytree import assign, pytree
from jaxuq.networks.layers import Block, Conv, fold, unfold

WIDTHS = (32, 48, 64, 64)

Visit = Callable[[int, int, Array], Array]


@pytree
class UNet:
    """Features of any size and `widths[0]` channels to others like them, through every scale."""

    encoder: list[Block]
    down: list[Conv]
    up: list[Conv]
    decoder: list[Block]

    def __init__(self, rng: np.random.Generator, widths: Sequence[int] = WIDTHS) -> None:
        if not widths or not all(isinstance(width, int) and width > 0 for width in widths):
            raise ValueError(f"widths must be positive integers, one for each scale, not {widths}")
        pairs = list(itertools.pairwise(widths))
        assign(
            self,
            encoder=[Block(rng, width) for width in widths],
            down=[Conv(rng, 4 * fine, coarse) for fine, coarse in pairs],
            up=[Conv(rng, coarse, 4 * fine, gain=0.5) for fine, coarse in pairs],
            decoder=[Block(rng, width) for width in widths[:-1]],
        )

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(len(block.mix.bias) for block in self.encoder)

    def __call__(self, x: Array, visit: Visit = lambda count, scale, x: x) -> Array:
        """`visit(count, scale, features)` may change the features before each coarse block."""
        count, skips = itertools.count(), [self.encoder[0](x)]
        for scale, (down, block) in enumerate(zip(self.down, self.encoder[1:], strict=True), 1):
            skips.append(block(visit(next(count), scale, down(fold(skips[-1])))))
        x = skips.pop()
        for scale, skip in reversed(list(enumerate(skips))):
            x = skip + unfold(self.up[scale](x), skip.shape)
            x = self.decoder[scale](visit(next(count), scale, x) if scale else x)
        return x
