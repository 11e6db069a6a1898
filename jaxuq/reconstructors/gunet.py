"""The gradient U-Net (Mars et al.), repeated on its own residual."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.checks import require_count
from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import assign, pytree, replace, static
from jaxuq.core.trained import Trained
from jaxuq.networks.layers import Conv, fold, generator, pool, saturate, smooth, unfold
from jaxuq.networks.unet import WIDTHS, UNet
from jaxuq.reconstructors.gradients import FILTERS, SUMMARY, Weighting, initial_damping
from jaxuq.reconstructors.learned import Learned, repeat
from jaxuq.reconstructors.polish import polished

STEP = 0.08  # along the two safer gradients, before anything is learned
TRUST = 2.0  # a step may change the gradients by this times their size, so it cannot amplify them


class Point(NamedTuple):
    image: Array
    gradients: Array  # of the data term, under each weighting


class State(NamedTuple):
    point: Point
    before: Array  # the image a pass ago
    memory: Array


class View(NamedTuple):
    """What the U-Net makes of a state. All are folded."""

    features: Array
    contrast: Array
    directions: list[Array]


@pytree
class GUNet(Learned):
    """A U-Net that sees the data term's gradient at every scale (Mars, Betcke and McEwen).

    A pass takes two steps x <- x + sum of gate_i direction_i, each with one full-size call of the
    operator. The network does not draw a step: at each pixel it chooses how far to move along the
    weighted gradients, the image's own detail and the last move. All are measured against the local
    contrast, so faint and bright parts look alike to it.

    Args:
        widths: Channels at each scale, finest first.
        passes: How often it runs. Passes share their weights, and hand on their features.
        nonnegative: Whether to clip the image at 0.
    """

    damping: Array
    enter: Conv
    coverage: Conv
    memory: Conv
    unet: UNet
    physics: list[Conv]
    first: Conv
    enter_again: Conv
    between: Conv
    second: Conv
    passes: int = static()
    nonnegative: bool = static()
    trained: Trained = static()
    polish: int = static(default=0)

    def __init__(
        self, key: Array, widths: Sequence[int] = WIDTHS, passes: int = 1, nonnegative: bool = False
    ) -> None:
        require_count("passes", passes)
        rng = generator(key)
        unet, width = UNet(rng, widths), widths[0]
        assign(
            self,
            damping=initial_damping(),
            enter=Conv(rng, 4 * (FILTERS + 4), width),
            coverage=Conv(rng, SUMMARY, width, gain=0),
            memory=Conv(rng, width, width, gain=0.3),
            unet=unet,
            physics=[Conv(rng, 2, w, gain=0.3) for w in (*widths[1:], *widths[-2:0:-1])],
            first=Conv(rng, width, 4 * (FILTERS + 4), gain=0),
            enter_again=Conv(rng, 4 * (FILTERS + 1), width, gain=0.5),
            between=Conv(rng, width, width),
            second=Conv(rng, width, 4 * (FILTERS + 2), gain=0),
        )
        assign(self, passes=passes, nonnegative=nonnegative, trained=Trained(), polish=0)

    def with_passes(self, passes: int) -> GUNet:
        """A copy with the same weights, that takes so many passes."""
        require_count("passes", passes)
        return replace(self, passes=passes)

    def with_polish(self, steps: int) -> GUNet:
        """A copy that ends by fitting bright, sharp parts to the data, in so many Krylov steps."""
        require_count("steps", steps, 0)
        return replace(self, polish=steps)

    def _iterates(self, obs: Observation, dirty: Array) -> Array:
        weighting = Weighting.of(obs, dirty, self.damping)
        start = self.start(Point(jnp.zeros_like(dirty), weighting(dirty)))
        images = self.advance(obs, weighting, start)[1]
        return images.at[-1].set(self.finish(obs, images[-1]))

    def finish(self, obs: Observation, image: Array) -> Array:
        """The image after those steps of `with_polish`, if any. The noise is the unit."""
        return self._allowed(polished(obs, image, self.polish)) if self.polish else image

    def _allowed(self, image: Array) -> Array:
        return jax.nn.relu(image) if self.nonnegative else image

    def start(self, point: Point) -> State:
        """The state before the first pass."""
        shape = *fold(point.image).shape[:2], len(self.memory.bias)
        return State(point, point.image, jnp.zeros(shape, point.image.dtype))

    def advance(self, obs: Observation, weighting: Weighting, state: State) -> tuple[State, Array]:
        """The state after all passes, and the image after each. The noise is the unit."""
        summary = weighting.summary(obs.shape)
        prior = STEP / weighting.gains * np.array([0, 1, 1], np.float32)

        def move(point: Point, head: Array, directions: list[Array], contrast: Array) -> Point:
            free, *gates = jnp.split(0.3 * head, len(directions) + 1, axis=-1)
            gates = [saturate(g) + (prior[i] if i < FILTERS else 0) for i, g in enumerate(gates)]
            step = contrast * free + sum(g * d for g, d in zip(gates, directions, strict=True))
            image = self._allowed(point.image + unfold(step, obs.shape)[..., 0])
            return _toward(point, Point(image, weighting(obs.residual(image))))

        def one_pass(state: State, _: Array) -> tuple[State, Array]:
            features, contrast, directions = self.look(weighting, summary, state)
            middle = move(state.point, self.first(features), directions, contrast)
            directions = [*map(fold, middle.gradients), fold(middle.image - state.point.image)]
            again = self.enter_again(jnp.concatenate(_relative(directions, contrast), -1))
            head = self.second(jax.nn.relu(self.between(features) + again))
            after = move(middle, head, directions, contrast)
            return State(after, state.point.image, saturate(features)), after.image

        return repeat(one_pass, state, jnp.arange(self.passes), obs)

    def look(self, weighting: Weighting, summary: Array, state: State) -> View:
        """What the U-Net makes of a state: features, local contrast and directions to move in."""
        point, before, memory = state
        image, detail = fold(point.image), fold(point.image - smooth(point.image))
        gradients = [*map(fold, point.gradients)]
        directions = [*gradients, detail, fold(point.image - before)]
        power = smooth(jnp.mean(detail**2 + gradients[1] ** 2, axis=-1))
        contrast = jnp.sqrt(power + 0.1 * weighting.noise**2)[..., None]
        level = jnp.broadcast_to(jnp.log(contrast / weighting.noise) / 2, image.shape)
        brightness = jnp.sign(image) * jnp.log1p(jnp.abs(image) / contrast)
        inputs = [*_relative(directions, contrast), brightness - 1, level - 0.5]
        features = self.enter(jnp.concatenate(inputs, -1))
        features = features + self.memory(memory) + self.coverage(summary)

        pyramid = [[x.mean(axis=-1) for x in (image, gradients[1], contrast)]]
        for _scale in self.unet.down:
            pyramid.append([*map(pool, pyramid[-1])])

        def add_physics(count: int, scale: int, features: Array) -> Array:
            # Channel 0 proposes a step. The gradient there is the full-size one, pooled, less
            # what the step explains, so only that change is approximate.
            image, gradient, contrast = pyramid[scale]
            step = 0.3 * contrast * features[..., 0]
            gradient -= weighting.coarse_normal(step, before.shape, 2 ** (scale + 1))
            seen = jnp.stack([2 * gradient, image - smooth(image)], -1) / contrast[..., None]
            return features + self.physics[count](saturate(seen))

        own = image * contrast / (jnp.abs(image) + contrast)
        return View(self.unet(features, add_physics), contrast, [*directions, own])


def _relative(images: list[Array], contrast: Array) -> list[Array]:
    return [saturate(image / contrast) for image in images]


def _toward(point: Point, goal: Point) -> Point:
    """As far toward `goal` as is safe. Gradients are linear in the image, so this costs no call."""
    change = jnp.sum((goal.gradients - point.gradients) ** 2)
    share = (1 + (change / (TRUST**2 * jnp.sum(point.gradients**2) + 1)) ** 2) ** -0.25
    return jax.tree.map(lambda here, there: here + share * (there - here), point, goal)
