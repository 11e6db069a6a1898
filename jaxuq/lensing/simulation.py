"""Simulated convergence maps."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.angles import radians
from jaxuq.core.arrays import divide, filter_image, squared_frequency
from jaxuq.core.checks import as_shape, require_plane, require_positive
from jaxuq.core.pytree import is_traced
from jaxuq.samplers.transforms import Flip, Turn

# Haloes, from galaxies to clusters: scale radii in arcminutes, and their number in a square degree.
RADII = np.array([0.12, 0.25, 0.5, 1.0, 2.0])
COUNTS = np.array([7000, 900, 120, 15, 1.5])
SCATTER = 0.6  # of the logarithm of their masses
ARCMIN = np.radians(1 / 60)


def power_spectrum(shape: Any, pixel: Any, ell: Any = None, cl: Any = None) -> Array:
    """The variance of each Fourier mode of a map, laid out as `fft2`, for `GaussianPrior`.

    It is cl / pixel^2, for `cl` in steradians at multipoles `ell`, and an angle `pixel`. Outside
    `ell`, the end values hold. By default `cl` is a fit to the spectrum of kappaTNG (Osato et al.
    2021).
    """
    require_plane(shape := as_shape(shape), "power_spectrum")
    require_positive(pixel=(pixel := radians(pixel, "pixel")))
    multipoles = _multipoles(shape, pixel)
    if ell is None and cl is None:
        return typical_cl(multipoles) / pixel**2
    if np.ndim(ell) != 1 or np.shape(ell) != np.shape(cl):
        raise ValueError(
            f"ell and cl must be lists of one length, not {np.shape(ell)}, {np.shape(cl)}"
        )
    require_positive(ell=ell, cl=cl)
    if not is_traced(ell) and not np.all(np.diff(ell) > 0):
        raise ValueError("ell must increase")
    logs = jnp.log(multipoles), jnp.log(jnp.asarray(ell)), jnp.log(jnp.asarray(cl))
    return jnp.exp(jnp.interp(*logs)) / pixel**2


def typical_cl(ell: Any) -> Any:
    """A fit to the spectrum of kappaTNG (Osato et al. 2021) for sources like those of COSMOS."""
    return 4.5e-8 / (1 + ell / 35) ** 1.3 / (1 + (ell / 9000) ** 1.6) ** 0.75


@jax.jit
def lognormal_map(key: Array, variance: Array, floor: Any = None) -> Array:
    """A periodic map with the spectrum `variance`, a mean of 0, and no value under -`floor`.

    The Gaussian field is found from the correlation function (Hilbert et al. 2011). By default the
    floor is twice the map's SD.
    """
    variance = variance.at[0, 0].set(0)
    floor = 2 * jnp.sqrt(variance.mean()) if floor is None else floor
    correlation = jnp.fft.ifft2(variance / floor / floor).real
    gaussian = jax.nn.relu(jnp.fft.fft2(jnp.log1p(jnp.maximum(correlation, -0.99))).real)
    field = jnp.exp(filter_image(jax.random.normal(key, variance.shape), jnp.sqrt(gaussian)))
    return floor * (field / field.mean() - 1)


def halo_map(key: Array, variance: Array, pixel: Any, abundance: Any = 1.0) -> Array:
    """A periodic map with the spectrum `variance`, whose small scales are mostly haloes.

    They have nearly NFW profiles, and cluster on a lognormal field. With less `abundance` they are
    fewer and heavier. It imitates the peaks of an N-body map, and is no model of cosmology.
    """
    require_positive(pixel=(pixel := radians(pixel, "pixel")), abundance=abundance)
    return _halo_map(key, variance, pixel, abundance)


@jax.jit
def _halo_map(key: Array, variance: Array, pixel: Array, abundance: Array) -> Array:
    field_key, place_key, mass_key = jax.random.split(key, 3)
    ell = _multipoles(variance.shape, pixel)
    each = lambda values: jnp.asarray(values)[:, None, None]
    phase = ell * each(RADII * ARCMIN)
    profiles = each(typical_cl(0.7 / (RADII * ARCMIN))) / (1 + 4 * phase**2) / (1 + 0.36 * phase**2)
    diffuse = typical_cl(ell) * (0.05 + 0.5 / (1 + (ell / 1500) ** 2))
    share = variance / (diffuse + profiles.sum(axis=0))
    field = lognormal_map(field_key, diffuse * share)

    crowding = jnp.square(1 + field / (2 * field.std()))
    rates = abundance * each(COUNTS) * jnp.degrees(pixel) ** 2 * crowding / crowding.mean()
    chance = rates / (1 + 2 * rates)
    masses = jnp.exp(SCATTER * jax.random.normal(mass_key, chance.shape) - SCATTER**2 / 2)
    spikes = jax.random.bernoulli(place_key, chance) * masses - chance
    power = jnp.mean(chance * (np.exp(SCATTER**2) - chance), axis=(1, 2))
    haloes = jax.vmap(filter_image)(spikes, jnp.sqrt(divide(profiles * share, each(power)))).sum(0)
    return field + haloes - haloes.mean()


def planes_map(key: Array, planes: Any, distances: Any, source: Any, shape: Any) -> Array:
    """The sum of max(0, 1 - distance / source) x plane, in the Born approximation.

    Each of `planes` is cropped and turned at random first, so that a structure which several of
    them hold is not seen again and again. Distances are comoving, in any one unit.
    """
    shape, room = as_shape(shape), np.shape(planes)
    if len(room) != 3 or np.shape(distances) != room[:1]:
        raise ValueError(f"planes {room} need one distance each, not {np.shape(distances)}")
    if len(shape) != 2 or np.any(np.greater(shape, room[1:])):
        raise ValueError(f"a map of {shape} does not fit in planes of {room[1:]}")
    require_positive(source=source)
    return _planes_map(key, planes, jnp.asarray(distances) / source, shape)


@functools.partial(jax.jit, static_argnums=3)
def _planes_map(key: Array, planes: Array, nearness: Array, shape: tuple[int, ...]) -> Array:
    def view(key: Array, plane: Array) -> Array:
        place_key, flip_key, turn_key = jax.random.split(key, 3)
        corner = jax.random.randint(place_key, (2,), 0, np.subtract(plane.shape, shape) + 1)
        return Turn()(turn_key, Flip()(flip_key, lax.dynamic_slice(plane, corner, shape)))

    views = jax.vmap(view)(jax.random.split(key, len(planes)), planes.astype(float))
    return jnp.tensordot(jax.nn.relu(1 - nearness), views, 1, precision="highest")


def _multipoles(shape: tuple[int, ...], pixel: Any) -> Array:
    """The mean, which no shear shows, counts as the longest wave."""
    radius = jnp.sqrt(squared_frequency(shape))
    return 2 * np.pi / pixel * jnp.maximum(radius, 1 / max(shape))
