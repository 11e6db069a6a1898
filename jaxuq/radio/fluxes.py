"""Calibrated fluxes of the restored image, within apertures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.calibration.rules import SplitConformal
from jaxuq.core.arrays import rms
from jaxuq.core.pytree import pytree
from jaxuq.core.results import Draws

FLOOR = 1.0  # under the raw widths, times the noise that a flux has from the beams that it spans


@pytree
class Apertures:
    """Masks over the beam's area, which turn Jy/beam into Jy."""

    weights: Array

    @classmethod
    def of(cls, masks: Sequence[np.ndarray], beam_pixels: float) -> Apertures:
        return cls(jnp.asarray(np.array(masks, np.float32) / beam_pixels))

    @jax.jit
    def measure(self, restored: Draws, noise: Array) -> tuple[Array, Array]:
        """Each flux, and its raw half-width."""
        return lax.map(lambda weight: _flux(weight, restored, noise), self.weights)

    @jax.jit
    def scores(self, restored: Draws, truth: Array, noise: Array, fluxes: Array) -> Array:
        """Each flux's error over its raw width, on a sky that has its sources elsewhere.

        The aperture moves to where that sky's estimate gives it the flux nearest to `fluxes`. That
        rule sees no truth, and keeps an aperture on a source from being calibrated on empty sky.
        """
        spectrum = jnp.fft.rfft2(restored.center)

        def score(given: tuple[Array, Array]) -> Array:
            weight, flux = given
            everywhere = jnp.fft.irfft2(spectrum * jnp.fft.rfft2(weight).conj(), weight.shape)
            gap = jnp.where(_fits(weight), jnp.abs(everywhere - flux), jnp.inf)
            moved = jnp.roll(weight, jnp.stack(jnp.unravel_index(gap.argmin(), gap.shape)), (0, 1))
            found, width = _flux(moved, restored, noise)
            return jnp.abs(found - jnp.sum(moved * truth)) / width

        return jnp.where(restored.status.ok, lax.map(score, (self.weights, fluxes)), jnp.inf)


def _flux(weight: Array, restored: Draws, noise: Array) -> tuple[Array, Array]:
    errors = jnp.sum(weight * (restored.images - restored.center), axis=(1, 2))
    beams = weight.sum()
    floor = FLOOR * noise * jnp.minimum(beams, jnp.sqrt(beams))
    return jnp.sum(weight * restored.center), jnp.hypot(rms(errors), floor)


def _fits(weight: Array) -> Array:
    """The cyclic shifts that keep an aperture from wrapping around the image."""
    allowed = []
    for axis, n in enumerate(weight.shape):
        used, shifts = (weight > 0).any(axis=1 - axis), jnp.arange(n)
        allowed.append((shifts <= used[::-1].argmax()) | (shifts >= n - used.argmax()))
    return allowed[0][:, None] & allowed[1]


def flux_table(names: Sequence[str], fluxes: Any, widths: Any, scores: Any, alpha: float) -> Any:
    """In Jy, with bounds that hold for each region, and wider ones that hold for all at once."""
    from astropy.table import Table

    rule, scores = SplitConformal(alpha), np.array(scores)
    each = np.array([rule(column) for column in scores.T], float)
    # The number comes first, so that no name can start a line as a comment.
    table = Table({"number": np.arange(1, len(names) + 1), "name": names, "flux": fluxes})
    for suffix, scale in (("", each), ("_joint", float(rule(scores)))):
        table[f"lower{suffix}"], table[f"upper{suffix}"] = fluxes + np.outer(
            [-1, 1], scale * widths
        )
    for column in table.colnames[2:]:
        table[column].unit = "Jy"
        table[column].format = ".5g"
    table.meta["coverage"] = 1 - alpha
    return table


def is_our_table(path: Path) -> bool:
    from astropy.table import Table

    try:
        return Table.read(path).meta.get("origin") == "jaxuq"
    except OSError, ValueError:
        return False
