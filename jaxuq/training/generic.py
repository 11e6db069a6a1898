"""How `generic-denoiser` is trained: on photographs, and on nothing from any instrument."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.pytree import pytree
from jaxuq.networks import UNetDenoiser
from jaxuq.training.examples import Crops, Noisy
from jaxuq.training.losses import DenoisingLoss
from jaxuq.training.stages import Recipe, Stage

PHOTOGRAPHS = "natural/gb82.npz"
SHRINKS = (1, 2, 3, 6)  # small copies have the fine detail of a scientific image


@pytree
class Retouched:
    """`(key) -> image`: a crop at one of several sizes, with its grey levels changed at random.

    Half lose all under some level, which leaves objects on an empty ground, and a quarter lose
    their mean.
    """

    sizes: list[Crops]

    def __call__(self, key: Array) -> Array:
        crop_key, size_key, dice_key = jax.random.split(key, 3)
        choice = jax.random.randint(size_key, (), 0, len(self.sizes))
        x = jnp.stack([crops(crop_key) for crops in self.sizes])[choice]
        negative, kind, level, power = jax.random.uniform(dice_key, (4,))
        x = jnp.where(negative < 0.3, 1 - x, x)
        ground = x.min() + level * (x.mean() + x.std() - x.min())
        objects = jax.nn.relu(x - ground) ** (0.6 + 1.4 * power)
        x = jnp.select([kind < 0.5, kind < 0.75], [objects, x - x.mean()], x)
        return x / jnp.maximum(jnp.abs(x).max(), 1e-3)


def _examples(_: Any, stage: Stage, data: Any) -> Noisy:
    images = np.load(Path(data, PHOTOGRAPHS))["images"] / 255
    count, side = images.shape[:2]
    shrunk = (images.reshape(count, side // n, n, side // n, n).mean((2, 4)) for n in SHRINKS)
    return Noisy(Retouched([Crops(x, (stage.size,) * 2) for x in shrunk]), stage.noise)


RECIPE = Recipe(
    UNetDenoiser,
    [
        Stage(12000, 4, 64, (5e-3, 0), noise=(0.7, 500)),
        Stage(1500, 2, 32, (7e-4, 0), loss=DenoisingLoss(0.1), noise=(0.7, 500)),
    ],
    _examples,
    "Trained only on the 25 photographs of the gb82 image set (Gianni Rosato, CC0).",
    (PHOTOGRAPHS,),
)
