"""Filtered back-projection (Kak and Slaney 1988)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.fft import next_fast_len

from jaxuq.core.arrays import divide, vary_like
from jaxuq.core.checks import require_choice
from jaxuq.ct.fan_beam import FanBeam
from jaxuq.ct.geometry import arcs
from jaxuq.ct.parallel_beam import ParallelBeam
from jaxuq.observations.measurements import Measurements

WINDOWS = {
    "ramp": jnp.ones_like,
    "shepp-logan": jnp.sinc,
    "hann": lambda f: jnp.cos(np.pi * f) ** 2,
}
FADE = 0.2  # radians, over which a short scan hands a line from one view to its opposite


def fbp(obs: Measurements, window: str = "ramp") -> Array:
    """The image by filtered back-projection, from what `observe` returns.

    Each view is filtered by |f| window(f) and smeared back along its rays (Kak and Slaney 1988).
    Views may be uneven, and a fan may make any part of a turn, and the detector may be offset.
    `window` is "ramp", "shepp-logan" or "hann". Samples of zero weight are interpolated along the
    detector.
    """
    if not isinstance(getattr(obs, "operator", None), ParallelBeam | FanBeam):
        raise TypeError("fbp takes the result of jaxuq.ct.observe")
    require_choice("window", window, WINDOWS)
    return _back_project(obs, jax.tree_util.Partial(WINDOWS[window]))


def _filtered(obs: Measurements, window: Any) -> tuple[Array, Array]:
    """The angles, and each view from a detector's width before its first sample to one after."""
    beam, is_live = obs.operator, (obs.precision > 0).any(axis=1)
    live = jnp.where(is_live, jnp.arange(len(is_live)), is_live.argmax())  # repeats share an arc
    angles, views = beam.angles[live], jax.vmap(_filled)(obs.data, obs.precision > 0)[live]
    places, fan, gain = jnp.arange(beam.detectors) - beam.axis, jnp.zeros(()), jnp.ones(())
    if isinstance(beam, FanBeam):
        fan = jnp.arctan(places * beam.spacing / beam.detector)
        gain = jnp.cos(fan) * beam.detector / beam.source
    views = jnp.pad(views * gain * _shares(angles, places, fan), [(0, 0), (beam.detectors,) * 2])
    # The ramp is sampled in space, or its mean would be lost.
    size = next_fast_len(4 * beam.detectors)
    lags = np.minimum(np.arange(size), size - np.arange(size))
    ramp = np.fft.rfft(np.where(lags == 0, 0.25, -(lags % 2) / (np.pi * np.maximum(lags, 1)) ** 2))
    response = ramp.real.astype(views.dtype) * window(jnp.fft.rfftfreq(size)) / beam.spacing
    return angles, jnp.fft.irfft(jnp.fft.rfft(views, size) * response, size)[:, : views.shape[1]]


def _filled(view: Array, is_known: Array) -> Array:
    places = jnp.arange(len(view))
    before = lax.cummax(jnp.where(is_known, places, 0))
    after = lax.cummin(jnp.where(is_known, places, len(view) - 1), reverse=True)
    return view[before] + divide(places - before, after - before) * (view[after] - view[before])


def _shares(angles: Array, places: Array, fan: Any) -> Array:
    """Each ray's arc, shared smoothly with the opposite ray along its line if that was measured."""
    each, start, length = arcs(angles, 2 * np.pi)

    fade = lambda share: jnp.sin(np.pi / 2 * jnp.clip(share, 0, 1)) ** 2
    first, last = places[0] - 0.5, places[-1] + 0.5

    def presence(angle: Array, place: Array) -> Array:
        along = (angle - start) % (2 * np.pi)
        in_scan = jnp.where(jnp.isinf(length), 1, fade(jnp.minimum(along, length - along) / FADE))
        return in_scan * fade(jnp.minimum(place - first, last - place) / jnp.minimum(-first, last))

    own = presence(angles[:, None], places)
    return each[:, None] * divide(own, own + presence(angles[:, None] + np.pi - 2 * fan, -places))


@jax.jit
def _back_project(obs: Measurements, window: Any) -> Array:
    beam, (angles, views) = obs.operator, _filtered(obs, window)
    rows, columns = beam.shape
    x = beam.pixel * (jnp.arange(columns) - (columns - 1) / 2)
    y = beam.pixel * ((rows - 1) / 2 - jnp.arange(rows))[:, None]

    def add(image: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
        angle, view = given
        place, weight = x * jnp.cos(angle) + y * jnp.sin(angle), 1.0
        if isinstance(beam, FanBeam):
            depth = beam.source - x * jnp.sin(angle) + y * jnp.cos(angle)
            place, weight = place * beam.detector / depth, (beam.source / depth) ** 2
        column = place / beam.spacing + beam.axis + beam.detectors
        return image + weight * jax.scipy.ndimage.map_coordinates(view, [column], order=1), None

    start = vary_like(jnp.zeros(beam.shape, views.dtype), beam, views)
    return lax.scan(add, start, (angles, views))[0]
