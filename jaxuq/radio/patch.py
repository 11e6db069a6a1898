"""The part of a large image that stands for all of it in calibration."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.pytree import replace
from jaxuq.observations.compressed import Compressed, NoiseBank
from jaxuq.operators.convolution import Convolution, circulant_spectrum

SIDE = 256
MOST_NOISE = 96  # images


def brightest_patch(obs: Compressed, restored: Array) -> Compressed:
    """The likelihood of the pixels about the peak, with all others held at the anchor.

    It has the same PSF. Its noise is cut from the whole image's, which is the same everywhere.
    """
    peak = np.array(np.unravel_index(int(restored.argmax()), obs.shape))
    corner = np.clip(peak - SIDE // 2, 0, np.array(obs.shape) - SIDE)
    cut = lambda image: jax.lax.dynamic_slice(image, corner, (SIDE, SIDE))
    middle = tuple(n // 2 for n in obs.shape)
    psf = obs.normal(jnp.zeros(obs.shape).at[middle].set(1))
    kernel = jnp.fft.ifftshift(psf[tuple(slice(n - SIDE, n + SIDE) for n in middle)])
    return replace(
        obs,
        convolution=Convolution.of(kernel, (SIDE, SIDE)),
        eigenvalues=circulant_spectrum(kernel, (SIDE, SIDE)),
        anchor=cut(obs.anchor),
        anchor_residual=cut(obs.anchor_residual),
        bank=obs.bank and _tiled(obs.bank),
    )


def _tiled(bank: NoiseBank) -> NoiseBank:
    count, *tiles = len(bank.images), *(n // SIDE for n in bank.images.shape[1:])
    places = [*np.ndindex(*tiles, count)][:MOST_NOISE]
    images = [
        bank.images[k, i * SIDE : (i + 1) * SIDE, j * SIDE : (j + 1) * SIDE] for i, j, k in places
    ]
    chi2 = jnp.diag(bank.gram)[np.array(places)[:, 2]]
    return NoiseBank(jnp.stack(images), jnp.diag(chi2), jnp.eye(len(places)))
