"""How `lensing-gan` is trained."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import fft, ndimage

from jaxuq.core.arrays import blurred, squared_frequency
from jaxuq.core.pytree import pytree, replace, static
from jaxuq.core.trained import Trained
from jaxuq.lensing.shear import Shear
from jaxuq.lensing.simulation import ARCMIN, halo_map, planes_map, power_spectrum, typical_cl
from jaxuq.observations.measurements import Measurements
from jaxuq.priors.gaussian import GaussianPrior
from jaxuq.reconstructors.wiener_unet import WienerUNet
from jaxuq.samplers.critic import Critic
from jaxuq.samplers.gan import GAN
from jaxuq.samplers.generators import WienerGenerator
from jaxuq.samplers.transforms import Flip, Turn
from jaxuq.training import CRPSLoss
from jaxuq.training.examples import log_between
from jaxuq.training.stages import Recipe, Stage

MAPS, PLANES = "lensing/kappa_maps.npz", "lensing/nbody_planes.npz"
SIMULATIONS = ("massivenus", "columbia", "ramses")  # never the kappaTNG maps
SIDE, BANK = 160, 384  # of the pieces of N-body maps, and their number
PIXELS = (0.2, 0.6)  # arcminutes; a fifth of the halo maps have pixels up to 4 times as large
DEPTHS = (0.08, 0.5)  # the field's SD over a pixel's noise; a fifth are up to 5 times as deep


@pytree
class Surveys:
    """`(key) -> (observation, truth)`: a halo or an N-body map, under a random mask and noise."""

    maps: Array
    pixels: Array  # that each map's spectrum is for, in radians
    shape: tuple[int, int] = static()

    def __call__(self, key: Array) -> tuple[Measurements, Array]:
        keys = jax.random.split(key, 8)
        kind, size, coarse, abundance, depth, deeper, index = jax.random.uniform(keys[0], (7,))
        index = (index * len(self.maps)).astype(int)
        drawn = ARCMIN * log_between(*PIXELS, size) * log_between(1, 4, jax.nn.relu(5 * coarse - 4))
        pixel = jnp.where(kind < 0.5, drawn, self.pixels[index])
        variance = power_spectrum(self.shape, pixel)
        corner = jax.random.randint(keys[1], (2,), 0, SIDE - np.array(self.shape) + 1)
        piece = lax.dynamic_slice(self.maps[index], corner, self.shape)
        piece = Turn()(keys[2], Flip()(keys[3], piece))
        haloes = halo_map(keys[4], variance, pixel, log_between(0.4, 2.5, abundance))
        truth = jnp.where(kind < 0.5, haloes, piece - piece.mean())

        depth = log_between(*DEPTHS, depth) * log_between(1, 5, jax.nn.relu(5 * deeper - 4))
        weight = _coverage(keys[5], self.shape) * depth**2 / variance.mean()
        # A fitted spectrum is a little wrong, and most so at the smallest scales.
        gain, tilt = jax.random.normal(keys[6], (2,))
        radius = jnp.sqrt(squared_frequency(self.shape) + 1e-4)
        prior = GaussianPrior(variance * jnp.exp(0.15 * gain) * (radius / 0.04) ** (0.15 * tilt))
        obs = Measurements(Shear(self.shape), 0j * truth, weight, prior=prior)
        return obs.simulate(keys[7], truth), truth


def _coverage(key: Array, shape: tuple[int, int]) -> Array:
    """Galaxies in each pixel over their mean number, with a survey's edge and holes."""
    edge, holes, grain, gone = jax.random.normal(key, (4, *shape))
    extent, punched, crowd = jax.random.uniform(jax.random.fold_in(key, 1), (3,))

    def field(x: Array, pixels: float) -> Array:
        x = blurred(x, pixels)
        return (x - x.mean()) / x.std()

    inside = (field(edge, shape[0] / 5) > 0.3 - 3 * extent) & (field(holes, 2.5) < 3 - 2 * punched)
    mean = log_between(1, 50, crowd)
    counts = jnp.maximum(jnp.rint(mean * (1 + 0.1 * field(gone, 6)) + jnp.sqrt(mean) * grain), 0)
    return inside * counts / mean


def n_body_pieces(data: Any) -> tuple[np.ndarray, np.ndarray]:
    """Pieces of the public maps, stretched at random and filtered to the typical spectrum."""
    maps, planes = np.load(Path(data, MAPS)), np.load(Path(data, PLANES))
    rng = np.random.default_rng(0)
    maps, slabs = [maps[name] for name in SIMULATIONS], jnp.asarray(planes["planes"])
    pixels, pieces = ARCMIN * log_between(*PIXELS, rng.random(BANK)), []
    for index, pixel in enumerate(pixels):
        if index % 4 < len(maps):
            whole = maps[index % 4]
        else:
            source, key = rng.uniform(1500, 3500), jax.random.key(index)
            whole = np.asarray(planes_map(key, slabs, planes["chi_mpc_h"], source, (208, 208)))
        # Enlarging would leave the smallest scales empty, so the maps are only ever shrunk.
        whole = _with_typical_spectrum(ndimage.zoom(whole, rng.uniform(0.8, 1)), pixel)
        row, column = rng.integers(0, np.array(whole.shape) - SIDE + 1)
        pieces.append(whole[row : row + SIDE, column : column + SIDE])
    return np.array(pieces, np.float32), pixels


def _with_typical_spectrum(image: np.ndarray, pixel: float) -> np.ndarray:
    modes = fft.dctn(image - image.mean(), norm="ortho")
    radius = np.hypot(*np.ix_(*(np.arange(n) / (2 * n) for n in image.shape))).clip(0.008)
    ring = np.rint(4 * np.log(radius / 0.008)).astype(int).ravel()
    mean = lambda values: np.bincount(ring, values.ravel()) / np.bincount(ring)
    wanted = typical_cl(2 * np.pi * radius / pixel) / pixel**2
    gain = np.interp(np.log(radius), mean(np.log(radius)), np.log(mean(modes**2 / wanted)))
    return fft.idctn(modes * np.exp(-gain / 2), norm="ortho")


def _examples(_: Any, stage: Stage, data: Any) -> Surveys:
    maps, pixels = map(jnp.asarray, n_body_pieces(data))
    return Surveys(maps, pixels, (stage.size, stage.size))


def _squared_error(model: WienerUNet, _: Array, example: tuple[Measurements, Array]) -> Array:
    """Over the prior's variance: a unit that depended on the truth would bias the mean."""
    obs, truth = example
    return jnp.mean((model.iterates(obs)[-1] - truth) ** 2) / obs.prior.variance.mean()


def _as_gan(network: WienerUNet) -> GAN:
    generator_key, critic_key = jax.random.split(jax.random.key(1))
    gan = GAN(WienerGenerator(generator_key, network), critic=Critic(critic_key, (32, 32)))
    card = f"Its mean: {network.trained.card}"
    return replace(gan, trained=Trained(network.trained.ranges, card))


RECIPE = Recipe(
    WienerUNet,
    [
        Stage(24000, 2, 96, (4e-3, 0), loss=_squared_error),
        Stage(3000, 2, 64, (3e-3, 0), _as_gan, CRPSLoss(tuned=True), lambda g: g.with_critic(None)),
    ],
    _examples,
    "Trained on jaxuq's halo maps, and on N-body maps of Liu et al. 2018 (MassiveNuS), Starck et "
    "al. 2021 and Petri 2016 (LensTools), from jax-lensing, CosmoStat and LensTools (MIT). All "
    "follow a fit to the power spectrum of kappaTNG (Osato et al. 2021); its maps were not used.",
    (MAPS, PLANES),
)
