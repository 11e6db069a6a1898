"""A sky: one dominant source, perhaps a companion, point sources and a background."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.pytree import is_traced, require_positive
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
SHARE, CORE_CHANCE = np.float32(list(MORPHOLOGIES.values())).T
POINTS = 256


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
    """
    if np.shape(shape) != (2,) or any(n != int(n) or n < 8 for n in shape):
        raise ValueError(f"shape must be two whole numbers of at least 8 pixels, not {shape}")
    for name, value in {"dynamic_range": dynamic_range, "extent": extent}.items():
        if np.ndim(value) != 0:
            raise ValueError(f"{name} must be a scalar; use jax.vmap for a batch of skies")
    require_positive(dynamic_range=dynamic_range, extent=extent)
    if dynamic_range is not None and not is_traced(dynamic_range) and np.less(dynamic_range, 1):
        raise ValueError(f"dynamic_range must be at least 1, not {dynamic_range}")
    # Zero stands for "draw it", so that one compiled program serves every call.
    settings = (jnp.float32(0 if value is None else value) for value in (dynamic_range, extent))
    return _simulate(key, (int(shape[0]), int(shape[1])), *settings)


@partial(jax.jit, static_argnames="shape")
def _simulate(key: Array, shape: tuple[int, int], dynamic_range: Array, extent: Array) -> Array:
    (dice, *source_dice), noise = _draw(key, shape)
    p = choose(
        dice[0],
        dynamic_range=Log(10, 1e5),
        smallness=(0, 1),
        resolution=Log(0.35, 1.6),
        slope=(2.3, 3.6),
        companion=(-1, 0.9),
        companion_extent=Log(0.04, 0.5),
        points=Log(0.2, POINTS),
        brightest_point=(-0.1, 0.8),
        background=(-4, 1),
    )
    depth = jnp.log(jnp.where(dynamic_range > 0, dynamic_range, p.dynamic_range))
    extent = jnp.where(extent > 0, extent, 0.05 ** (0.3 * p.smallness + 0.7 * p.smallness**3))
    extents = jnp.stack([extent, extent * p.companion_extent])
    radii = jnp.maximum(extents * float(np.sqrt(np.prod(shape))) / 2, 1.5)
    fields = turbulence(noise, radii[0], p.resolution, p.slope)

    def add_source(sky: Array, row: tuple[Array, ...]) -> tuple[Array, None]:
        level, *settings = row
        return sky + level * _source(fields, p.resolution, depth, *settings), None

    levels = jnp.stack([1, jnp.where(p.companion > 0, jnp.exp(-depth * (0.1 + p.companion)), 0)])
    roam = jnp.stack([jnp.maximum(1 - extent, 0.1) * dice[0, -1] ** 3 * 0.8, 0.9])
    rows = levels, jnp.stack(source_dice), radii, roam
    sky, _ = jax.lax.scan(add_source, jnp.zeros(shape, jnp.float32), rows)

    sky += _points(dice[1:, :POINTS], shape, p.points, depth, p.brightest_point)
    glow = jnp.exp(0.6 * fields.veins + 0.5 * fields.warp_x - depth - 1.5)
    sky += jnp.maximum(p.background, 0) * glow
    # XLA may divide through a reciprocal, which would leave the peak one rounding short of 1.
    peak = sky.max()
    return jnp.where(sky < peak, jnp.minimum(sky / peak, 1), 1)


def _draw(key: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Uniform dice and white noise of unit variance, from one draw: each compiles slowly."""
    dice_shape = (3, 5, BLOBS)
    count = int(np.prod(dice_shape))
    bits = jax.random.bits(key, (count + shape[0] * shape[1],), jnp.uint32)
    dice = ((bits[:count] >> 9).astype(jnp.float32) + 0.5) / 2**23
    # A byte is enough for each Fourier coefficient: the transform's sum makes the fields Gaussian.
    octets = (bits[count:].reshape(shape) >> np.uint32([0, 8, 16, 24])[:, None, None]) & 255
    return dice.reshape(dice_shape), (octets.astype(jnp.float32) - 127.5) * (24**0.5 / 256)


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
        roughness=(0.4, 1.4),
        veins=(-0.5, 1.5),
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
    frame = Frame(x, y, resolution / radius, depth, fields, dice[0], dice[1:])
    body, blobs, contrast, roughness = jax.lax.switch(kind, list(MORPHOLOGIES), frame)

    blobs = Blobs(
        col + radius * (cos * blobs.x - sin * mirror * blobs.y),
        row + radius * (sin * blobs.x + cos * mirror * blobs.y),
        jnp.sqrt((radius * blobs.width) ** 2 + resolution**2 + 0.1),
        blobs.flux,
    )
    # Ridges along the zero contours of a random field look like synchrotron filaments.
    ridges = 1 / (1 + 16 * (0.8 * fields.warp_x + 0.45 * fields.veins) ** 2)
    texture = jnp.exp(roughness * p.roughness * (fields.clouds + jnp.maximum(p.veins, 0) * ridges))
    image = unit_peak((unit_peak(body) + contrast * unit_peak(render(blobs, shape))) * texture)

    # Either the core outshines the rest by up to most of the dynamic range, or it is a faint dot.
    outshines = p.core < jnp.asarray(CORE_CHANCE)[kind]
    ratio = jnp.exp(-0.7 * depth * p.dominance)
    width = jnp.maximum(p.core_width * resolution, 0.05)
    core = jnp.exp(-0.5 * (up / width) ** 2) * jnp.exp(-0.5 * (right / width) ** 2)
    return jnp.where(outshines, ratio * image + core, image + (p.core < 0.6) * ratio * core)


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
