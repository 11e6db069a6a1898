"""A sky: one dominant source, perhaps companions, point sources and a background."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import vary_like
from jaxuq.core.pytree import is_traced
from jaxuq.radio.skies import sources
from jaxuq.radio.skies.primitives import (
    Blobs,
    Log,
    Turbulence,
    choose,
    render,
    turbulence,
    unit_peak,
)
from jaxuq.radio.skies.sources import BLOBS, TURN, Frame

# For each morphology: its share of the skies, and the chance that a core outshines it.
MORPHOLOGIES = {
    sources.compact: (0.12, 0.5),
    sources.jet: (0.22, 0.8),
    sources.plumes: (0.10, 0.4),
    sources.lobes: (0.17, 0.25),
    sources.shell: (0.11, 0.1),
    sources.filaments: (0.07, 0.0),
    sources.disc: (0.10, 0.2),
    sources.cloud: (0.11, 0.1),
}
SHARE, CORE_CHANCE = np.array(list(MORPHOLOGIES.values()), np.float32).T
SOURCES, POINTS = 3, 256


def simulate_sky(
    key: Array,
    shape: tuple[int, int],
    *,
    dynamic_range: ArrayLike | None = None,
    extent: ArrayLike | None = None,
) -> Array:
    """A random radio sky: float32, non-negative, with a peak of exactly 1.

    Args:
        key: the same key, shape and settings give the same sky.
        shape: rows and columns.
        dynamic_range: the peak over the faintest components; log-uniform in 10 to 1e5 by default.
            Their outskirts fade further, to zero.
        extent: the size of the dominant source as a fraction of the field; 0.05 to 1 by default.

    For a batch, prefer `jax.lax.map`: under `vmap`, every sky pays for every morphology.
    Traced settings cannot be refused, so they are clipped: to 1 to 1e12, and to 1e-4 to 2.
    """
    if np.shape(shape) != (2,) or any(n != int(n) or n < 8 for n in shape):
        raise ValueError(f"shape must be two whole numbers of at least 8 pixels, not {shape}")
    dynamic_range = _setting("dynamic_range", dynamic_range, 1, 1e12)
    extent = _setting("extent", extent, 1e-4, 2)
    return _simulate(key, (int(shape[0]), int(shape[1])), dynamic_range, extent)


def _setting(name: str, value: Any, low: float, high: float) -> ArrayLike:
    """Zero stands for "draw it", so that one compiled program serves every call."""
    if value is None:
        return np.float32(0)
    if np.ndim(value) != 0:
        raise ValueError(f"{name} must be a scalar; use jax.lax.map or vmap for a batch of skies")
    if is_traced(value):
        return jnp.clip(jnp.asarray(value, jnp.float32), low, high)
    if not low <= value <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {value}")
    return np.float32(value)


@partial(jax.jit, static_argnames="shape")
def _simulate(key: Array, shape: tuple[int, int], dynamic_range: Array, extent: Array) -> Array:
    all_dice, noise = _draw(key, shape)
    dice = all_dice[-1]
    p = choose(
        dice[0],
        dynamic_range=Log(10, 1e5),
        smallness=(0, 1),
        resolution=Log(0.35, 1.6),
        slope=(2.3, 3.6),
        sources=(-1, SOURCES + 0.7),
        points=Log(0.05, POINTS),
        brightest_point=(-0.05, 0.9),
        background=(-4, 1),
    )
    depth = jnp.log(jnp.where(dynamic_range > 0, dynamic_range, p.dynamic_range))
    extent = jnp.where(extent > 0, extent, 0.05 ** (0.2 * p.smallness + 0.8 * p.smallness**3))
    radius = jnp.maximum(extent * float(np.sqrt(np.prod(shape))) / 2, 1.5)
    fields = turbulence(noise, radius, p.resolution, p.slope)

    def add_source(index: Array, sky: Array) -> Array:
        # The dominant source keeps near the centre. Companions are smaller, fainter and anywhere.
        smaller, fainter, offset = all_dice[index, 0, -3:]
        size = jnp.where(index == 0, radius, jnp.maximum(radius * (0.05 + 0.5 * smaller**3), 1.5))
        level = jnp.exp(jnp.where(index == 0, 0, -depth * fainter))
        roam = jnp.where(index == 0, jnp.maximum(1 - extent, 0.1) * offset**3, 1) * 0.85
        return sky + level * _source(fields, p.resolution, depth, all_dice[index], size, roam)

    count = jnp.clip(p.sources.astype(int), 1, SOURCES)
    sky = jax.lax.fori_loop(0, count, add_source, jnp.zeros_like(fields.clouds))
    sky += _points(dice[1:, :POINTS], shape, p.points, depth, p.brightest_point)
    glow = jnp.exp(0.6 * fields.veins + 0.5 * fields.warp_x - depth - 1.5)
    sky += jnp.maximum(p.background, 0) * glow
    # XLA may divide through a reciprocal, which would leave the peak one rounding short of 1.
    peak = sky.max()
    return jnp.where(sky >= peak, 1, jnp.minimum(sky / peak, 1))


def _draw(key: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Uniform dice and white noise of unit variance, from one draw: each compiles slowly."""
    dice_shape = (SOURCES + 1, 5, BLOBS)
    count = int(np.prod(dice_shape))
    bits = jax.random.bits(key, (count + shape[0] * shape[1],), jnp.uint32)
    dice = ((bits[:count] >> 9).astype(jnp.float32) + 0.5) / 2**23
    # A byte is enough for each Fourier coefficient: the transform's sum makes the fields Gaussian.
    octets = (
        bits[count:].reshape(shape) >> np.arange(0, 32, 8, dtype=np.uint32)[:, None, None]
    ) & 255
    return dice.reshape(dice_shape), (octets.astype(jnp.float32) - 127.5) * (12**0.5 / 256)


def _source(
    fields: Turbulence, resolution: Array, depth: Array, dice: Array, radius: Array, roam: Array
) -> Array:
    """One textured source with its core, of peak near 1, within `roam` of the field's centre."""
    rows, cols = shape = fields.clouds.shape
    p = choose(
        dice[0, BLOBS // 2 :],
        kind=(0, 1),
        row=(-rows / 2, rows / 2),
        col=(-cols / 2, cols / 2),
        angle=(0, TURN),
        mirror=(-1, 1),
        roughness=(0.25, 1.4),
        wisps=(-0.5, 2),
        erosion=Log(1e-6, 0.1),
        core=(0, 1),
        dominance=(0, 1),
        core_width=(-0.5, 1.3),
    )
    kind = jnp.sum(p.kind > np.cumsum(SHARE)[:-1])
    row, col = rows // 2 + jnp.round(roam * p.row), cols // 2 + jnp.round(roam * p.col)
    cos, sin, mirror = jnp.cos(p.angle), jnp.sin(p.angle), jnp.where(p.mirror > 0, 1, -1)
    up = jnp.arange(rows, dtype=jnp.float32)[:, None] - row
    right = jnp.arange(cols, dtype=jnp.float32) - col
    x, y = (cos * right + sin * up) / radius, mirror * (cos * up - sin * right) / radius
    # Either the core outshines the rest, which uses up dynamic range, or it is a faint dot.
    outshines = p.core < jnp.asarray(CORE_CHANCE)[kind]
    gap = 0.6 * depth * p.dominance
    frame = Frame(x, y, resolution / radius, depth - outshines * gap, fields, dice[0], dice[1:])
    # The branches must agree on types, also where Python numbers would be float64.
    typed = lambda source: vary_like(jax.tree.map(jnp.float32, source), dice)
    branches = [lambda f, draw=draw: typed(draw(f)) for draw in MORPHOLOGIES]
    body, blobs, contrast, roughness = jax.lax.switch(kind, branches, frame)

    blobs = Blobs(
        col + radius * (cos * blobs.x - sin * mirror * blobs.y),
        row + radius * (sin * blobs.x + cos * mirror * blobs.y),
        jnp.sqrt((radius * blobs.width) ** 2 + resolution**2 + 0.1),
        blobs.flux,
    )
    texture = fields.clouds + jnp.maximum(p.wisps, 0) * _wisps(frame)
    image = unit_peak(body) + contrast * unit_peak(render(blobs, shape))
    image = unit_peak(image * jnp.exp(roughness * p.roughness * texture))
    # Eating away the faintest emission leaves ragged edges and islands. Jets fade out instead.
    floor = jnp.where(body.max() > 0, p.erosion, 0) * jnp.minimum(1 / contrast, 1)
    image = jnp.maximum(image - floor, 0)

    width = jnp.maximum(p.core_width * resolution, 0.05)
    core = jnp.exp(-0.5 * (up / width) ** 2) * jnp.exp(-0.5 * (right / width) ** 2)
    ratio = jnp.exp(-gap)
    return jnp.where(outshines, ratio * image + core, image + (p.core < 0.6) * ratio * core)


def _wisps(frame: Frame) -> Array:
    """Ridges along the contours of a smooth field, which look like synchrotron filaments."""
    fields = frame.fields
    level = frame.x**2 + 2 * frame.y**2 + 0.4 * fields.warp_y + 0.05 * fields.veins

    def ridges(density: float) -> Array:
        distance = 2 * jnp.abs(density * level - jnp.round(density * level))
        return (1 - distance) ** 3 / (1 + (12 * density * frame.resolution) ** 2)

    return (ridges(1.7) + 0.7 * ridges(4.3)) * jnp.clip(1 + 0.7 * fields.veins, 0, 1.5)


def _points(
    dice: Array, shape: tuple[int, int], count: Array, depth: Array, brightest: Array
) -> Array:
    """Field sources with power-law counts: half fill one pixel, the rest are slightly resolved."""
    row, col, size, rarity = dice
    span = depth * (1 - jnp.maximum(brightest, 0))
    index = 0.5  # N(> S) ~ S^-index; shallow, so that every decade is populated
    peak = jnp.exp(-depth - jnp.log1p(rarity * jnp.expm1(-index * span)) / index)
    width = jnp.where(size < 0.5, 0.05, 0.5 + 1.5 * (2 * size - 1) ** 3)
    place = lambda at: jnp.where(size < 0.5, jnp.round(at), at)
    flux = jnp.where(np.arange(1, POINTS + 1) <= count, peak * width**2, 0)
    return render(
        Blobs(place(col * (shape[1] - 1)), place(row * (shape[0] - 1)), width, flux), shape
    )
