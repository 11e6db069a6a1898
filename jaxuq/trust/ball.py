"""A ball about the estimate that holds the whole true image."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.calibrate import labelled
from jaxuq.calibration.cases import Case, Cases
from jaxuq.calibration.rules import SplitConformal
from jaxuq.core.arrays import rms
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import pytree
from jaxuq.core.results import Draws, Interval
from jaxuq.core.status import MethodFailed, Status


@pytree
class Ball:
    """The images within `radius` of `center`, in the Euclidean norm."""

    center: Array
    radius: Array
    status: Status

    def score(self, x: Array) -> Array:
        """The factor on the radius that would just reach x."""
        return _norm(x - self.center) / self.radius

    def contains(self, x: Array) -> Array:
        """Whether the image x lies in the ball."""
        return self.score(x) <= 1


@pytree
class BallScale:
    """Turns one image's draws or interval into a `Ball`: `scale` times their own rms radius."""

    scale: float

    def __call__(self, result: Draws | Interval) -> Ball:
        if isinstance(result, Draws):
            radius = _norm(result.images - result.center) / len(result.images) ** 0.5
        else:
            radius = _norm(result.below + result.above) / 2
        return Ball(result.center, self.scale * radius, result.status)


def calibrate_ball(cases: Cases, rule: Rule | None = None, **labels: Any) -> BallScale:
    """The scale at which balls hold the truth as often as `rule` asks, by default 90%.

    The rule, by default `SplitConformal()`, is given each image's |truth - center| / radius.
    `labels` are `subjects` or `weights`, as for `calibrate`.
    """
    choose = labelled(rule or SplitConformal(), len(cases), **labels)

    def score(_: int, case: Case) -> float:
        ball = BallScale(1.0)(case.result)
        return float(ball.score(case.truth)) if ball.status.ok else np.inf

    if not np.isfinite(scale := choose(np.array([*cases.map(score)])[:, None])):
        raise MethodFailed("no finite ball will do: the method failed, or had no spread, too often")
    return BallScale(float(scale))


def _norm(x: Array) -> Array:
    return rms(jnp.asarray(x)) * np.size(x) ** 0.5
