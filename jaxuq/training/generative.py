"""Losses that teach a `GAN` the posterior, from one true image for each observation."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import dot, rms, root
from jaxuq.core.checks import require_count
from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import pytree, static
from jaxuq.networks.layers import pool, smooth
from jaxuq.samplers.gan import GAN

Norm = Callable[[Array], Array]

ENERGY = 2.0  # the weight of the energy score, where each other has 1
MISFIT = 0.3  # the weight of the logarithm of chi-squared
EXACT = 1e-4  # times the noise: a smaller score stops counting
PENALTY, DRIFT = 10.0, 1e-3  # of the critic's gradient, and of its value
KNEE = 0.02  # times the noise: the logarithmic view keeps empty sky empty
FEWEST = 16  # values in a coarse view


@pytree
class CRPSLoss:
    """The fair CRPS of `samples` draws: mean |x_i - x| - mean over pairs of |x_i - x_j| / 2.

    The true posterior minimises it, whatever its shape (Gneiting and Raftery 2007), but only pixel
    by pixel. To tie pixels together it is also taken on the image smoothed to four scales, on its
    logarithm and its dirty image, and with the rms over the image for |.|, which is the energy
    score.

    With `tuned`, the reward for spread has a factor that moves until the mean of P draws has (P +
    1) / 2P of one draw's squared error, as for true draws. A draw is also pulled toward the data if
    it fits them worse than the truth could. If the GAN has a critic, that is trained too, and its
    opinion has the weight `adversarial`. The value is the mean pixel's CRPS, in dB over the noise.
    """

    samples: int = static(default=2)
    adversarial: float = static(default=0.01)
    tuned: bool = static(default=False)

    def __post_init__(self) -> None:
        require_count("samples", self.samples, 2)
        for name in {"adversarial", "reward"} & set(vars(self)):
            if isinstance(weight := getattr(self, name), bool) or not 0 <= weight < math.inf:
                raise ValueError(f"{name} must be a finite number and not negative, not {weight}")

    def __call__(self, gan: GAN, key: Array, example: tuple[Observation, Array]) -> Array:
        (obs, truth), (draw_key, unit_key, critic_key) = example, jax.random.split(key, 3)
        draw = gan.given(obs)
        draws = lax.map(draw, jax.random.split(draw_key, self.samples))
        views = jax.vmap(lambda draw: _differences(obs, draw, truth))(draws)
        # Each view counts relative to the spread of two other draws. A unit that depended on the
        # truth or on the scored draws would move the minimum.
        one, other = lax.stop_gradient(lax.map(draw, jax.random.split(unit_key)))
        units = _differences(obs, one, other)
        factor = jnp.exp(lax.stop_gradient(gan.log_reward)) if self.tuned else 1
        pull = self._pull(views, units, factor)
        allowed = obs.dof + 3 * jnp.sqrt(2 * obs.dof)
        pull += MISFIT * jnp.log(jnp.maximum(obs.chi2(draws[0]) / allowed, 1))
        if self.tuned:
            errors = (jnp.stack([*draws, one, other]) - truth) / obs.noise
            pull += gan.log_reward * lax.stop_gradient(_excess_gain(errors))
        if gan.critic is not None:
            pull += _contest(gan, critic_key, obs, truth, draws[0], self.adversarial)
        value = 20 * jnp.log10(_crps(views[0], _l1) + EXACT)
        return lax.stop_gradient(value) + (pull - lax.stop_gradient(pull))

    def _pull(self, views: list[Array], units: list[Array], factor: Array | int) -> Array:
        """What the gradient is taken of. Each view holds the draws' errors along its first axis."""
        scores = [
            _over(_crps(e, _l1, factor), _l1(unit)) for e, unit in zip(views, units, strict=True)
        ]
        energy = _over(_crps(views[0], rms, factor), rms(units[0]))
        return (sum(scores) + ENERGY * energy) / (len(scores) + ENERGY)


@pytree
class RegularisedLoss(CRPSLoss):
    """The loss of Bendel et al. (2023): L1 on the mean of P draws, less a reward for their spread.

    It is |x - m| - reward mean |x_i - m| / sqrt(P^2 - 1), for P = `samples` draws x_i of mean m. A
    `reward` of 1 is right for Gaussian pixels. The rest is as in `CRPSLoss`, but without the energy
    score and the logarithm, which are far from Gaussian.
    """

    tuned: bool = static(default=True)
    reward: float = static(default=1.0)

    def _pull(self, views: list[Array], units: list[Array], factor: Array | int) -> Array:
        # P times the paper's beta, sqrt(2 / (pi P (P + 1))), times sqrt(pi / (2 P (P - 1))).
        weight = factor * self.reward / math.sqrt(self.samples**2 - 1)
        score = lambda e, unit: _over(_l1(e.mean(0)) - weight * _l1(e - e.mean(0)), _l1(unit))
        return jnp.stack([*map(score, views[:-1], units[:-1], strict=True)]).mean()


def _over(score: Array, unit: Array) -> Array:
    """Draws that are all alike have no spread to go by, and must still learn."""
    return score / jnp.where(unit > 0, unit, 1)


def _l1(x: Array) -> Array:
    return jnp.abs(x).mean()


def _crps(errors: Array, norm: Norm, factor: Array | int = 1) -> Array:
    first, second = np.triu_indices(len(errors), 1)
    spread = jax.vmap(norm)(errors[first] - errors[second]).mean()
    return jax.vmap(norm)(errors).mean() - factor * spread / 2


def _excess_gain(errors: Array) -> Array:
    """What the mean gains over a draw, less what it would for Gaussian draws of the right spread.

    Logarithms come before the mean over draws, so it is unbiased however few pixels matter.
    """
    level, count = lambda error: jnp.log(rms(error) + EXACT), len(errors)
    gain = jax.vmap(level)(errors).mean() - level(errors.mean(axis=0))
    return gain - math.log(2 * count / (count + 1)) / 2


def _differences(obs: Observation, image: Array, other: Array) -> list[Array]:
    """In each view. The first is the pixels themselves, and the last their logarithm."""
    difference = (image - other) / obs.noise
    stretch = lambda x: jnp.arcsinh(x / (KNEE * obs.noise))
    views = [difference, obs.normal(difference)]
    if image.ndim == 2:
        coarse = [smooth(difference)]
        for _ in range(3):
            coarse.append(smooth(pool(coarse[-1])))
        views += [view for view in coarse if view.size >= FEWEST]
    return [*views, stretch(image) - stretch(other)]


def _contest(
    gan: GAN, key: Array, obs: Observation, truth: Array, draw: Array, weight: float
) -> Array:
    """The generator's adversarial term plus the critic's loss. Each moves only its own side."""
    critic, condition = gan.critic, gan.critic.condition(obs)
    real, fake = critic.encode(obs, truth), critic.encode(obs, draw)
    fooling = -lax.stop_gradient(critic)(fake, condition) / math.sqrt(truth.size)

    fake = lax.stop_gradient(fake)
    slope = jax.grad(critic)(fake + jax.random.uniform(key) * (real - fake), condition)
    on_real, on_fake = critic(real, condition), critic(fake, condition)
    loss = on_fake - on_real + PENALTY * (root(dot(slope, slope)) - 1) ** 2 + DRIFT * on_real**2
    # Small, so that the critic's gradient does not decide when the generator's is clipped.
    return weight * fooling + 0.01 * loss / math.sqrt(truth.size)
