"""The morphologies. Each lies along x in its own frame, within about one unit of the origin."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.radio.skies.primitives import Blobs, Log, Turbulence, choose

STRANDS, BEADS = 16, 64
BLOBS = STRANDS * BEADS
TURN = 2 * np.pi


class Frame(NamedTuple):
    """What a source is drawn from."""

    x: Array  # coordinates of the pixels
    y: Array
    resolution: Array
    depth: Array  # logarithm of the dynamic range
    fields: Turbulence
    dice: Array  # uniform numbers for the source's settings
    scatter: Array  # (4, BLOBS) uniform numbers for its blobs


class Source(NamedTuple):
    """A continuous body and blobs, to be added and multiplied by a texture."""

    body: Array
    blobs: Blobs
    contrast: ArrayLike  # peak of the blobs over peak of the body
    roughness: ArrayLike  # typical scatter of the texture's logarithm


def compact(frame: Frame) -> Source:
    """A few barely resolved components, such as a compact double or a lensed quasar."""
    p = choose(frame.dice, count=Log(1, 15), flattening=(0.1, 1), width=Log(0.003, 0.08))
    along, across, size, faintness = frame.scatter
    rank = jnp.arange(BLOBS, dtype=jnp.float32)
    reach = 2 * jnp.minimum(rank, 1)
    flux = jnp.where(rank < p.count, jnp.exp(-frame.depth * faintness * reach / 2), 0)
    x, y = reach * (along - 0.5), reach * (across - 0.5) * p.flattening
    return Source(jnp.zeros_like(frame.x), Blobs(x, y, p.width * size**2, flux), 1.0, 0.2)


def jet(frame: Frame) -> Source:
    """A one-sided jet that bends, widens, fades and breaks into knots, as VLBI sees them."""
    p = choose(
        frame.dice,
        bend=(-0.8, 0.8),
        wiggle=Log(0.015, 0.2),
        waves=(4, 16),
        phase=(0, TURN),
        opening=Log(0.03, 0.22),
        collimation=(0.6, 1.1),
        onset=Log(0.02, 0.3),
        fading=(0.3, 1.0),
        limb=(-1, 1.6),
        knots=Log(2, 40),
        counterjet=Log(1e-4, 0.3),
    )
    # Four lanes: two limbs, a spine that holds the knots, and the counter-jet.
    lane, step = np.divmod(np.arange(BLOBS), BLOBS // 4)
    t = jnp.asarray((step + 0.5) / (BLOBS // 4), jnp.float32)
    s = t * t
    side = np.array([-1, 1, 0, 0], np.float32)[lane]
    direction = np.array([1, 1, 1, -0.6], np.float32)[lane]
    limb = jnp.clip(p.limb, 0, 1)
    radius = p.opening * s**p.collimation
    wave = jnp.sin(p.waves * t + p.phase)
    is_knot = (lane == 2) & (frame.scatter[0] < 0.04)
    offset = side * (0.4 + 0.6 * limb) + is_knot * (frame.scatter[1] - 0.5)
    y = p.bend**3 * s * s + p.wiggle * s * wave + offset * radius
    width = radius * jnp.where(is_knot, 0.15 + 0.4 * frame.scatter[2], 0.7 - 0.4 * limb)
    decay = jnp.log1p(s / p.onset) / jnp.log1p(1 / p.onset)
    flux = t * (radius + frame.resolution) * (1 - s**4) * jnp.exp(-p.fading * frame.depth * decay)
    flux *= jnp.where(is_knot, 6 * p.knots * frame.scatter[3], 1 + 0.5 * side * wave)
    flux *= jnp.where(lane == 3, p.counterjet, 1)
    return Source(
        jnp.zeros_like(frame.x),
        Blobs(s * (1.5 * direction), y * (1.5 * direction), 1.5 * width, flux),
        1.0,
        0.45,
    )


def plumes(frame: Frame) -> Source:
    """Twin jets that flare into plumes (Fanaroff-Riley I), often swept back into tails."""
    p = choose(
        frame.dice,
        sweep=(-1.55, 1.55),
        twist=(-1.2, 1.2),
        wiggle=Log(0.06, 0.35),
        waves=(4, 12),
        phase=(0, TURN),
        opening=Log(0.06, 0.25),
        flare=Log(0.04, 0.35),
        fading=(0.1, 0.6),
        asymmetry=(0, 0.6),
    )
    side = np.repeat(np.array([1, -1], np.float32), BLOBS // 2)
    s = jnp.asarray(np.tile(np.linspace(0.003, 1, BLOBS // 2), 2), jnp.float32)
    heading = (p.sweep**3 + side * p.twist) * s / (1 + s)
    flared = s * s / (s * s + p.flare**2)
    radius = p.opening * (0.08 + flared) * (0.3 + 0.7 * s)
    meander = p.wiggle * s * jnp.sin(p.waves * s + side * p.phase)
    along, across, size, brightness = frame.scatter
    x = side * s * jnp.cos(heading) + 2 * radius * flared * (along - 0.5)
    y = s * jnp.sin(heading) + meander + 2 * radius * flared * (across - 0.5)
    flux = radius * (0.2 + flared) * (1 - s**4) * jnp.exp(-p.fading * frame.depth * s)
    flux *= (1 + side * p.asymmetry) * (1.1 - flared + 3 * brightness**3)
    blobs = Blobs(x, y, radius * (0.2 + 0.35 * size), flux)
    return Source(jnp.zeros_like(frame.x), blobs, 1.0, 0.5)


def lobes(frame: Frame) -> Source:
    """Two sharp-edged lobes with hotspots at their ends (Fanaroff-Riley II), and a thin jet."""
    p = choose(
        frame.dice,
        length=(0.22, 0.55),
        girth=Log(0.15, 0.55),
        shorter=(0.6, 1),
        fainter=Log(0.35, 1.5),
        bend=(-0.25, 0.25),
        backflow=(-0.8, 0.8),
        warp=(0.04, 0.11),
        ageing=(0.5, 5),
        hotspot=Log(0.006, 0.04),
        jet=Log(3e-4, 0.03),
        contrast=Log(0.7, 40),
    )
    x = frame.x + p.warp * frame.fields.warp_x
    y = frame.y + p.warp * frame.fields.warp_y
    out = jnp.where(x > 0, x, -x / p.shorter)
    y -= p.bend * out * out + p.backflow * x * (1 - out)
    inside = 1 - ((out - 1 + p.length) / p.length) ** 2 - (y / p.girth) ** 2
    ageing = jnp.exp(p.ageing * (jnp.minimum(out, 1) - 1) / (2 * p.length))
    body = chord(inside, 0.1 + 2 * frame.resolution / p.girth) * ageing
    body *= jnp.where(x > 0, 1, p.fainter) * out / (out + 0.15)

    index = np.arange(BLOBS)
    is_spot = index < 8
    side = np.where(is_spot & (index % 2 == 1), -1, 1).astype(np.float32)
    spread = np.where(is_spot, 0.06 + 0.07 * (index // 2), 0).astype(np.float32)
    along, across, size, brightness = frame.scatter
    s = jnp.where(is_spot, 0.9 - spread * along, (0.9 * index / BLOBS).astype(np.float32))
    blobs = Blobs(
        s * jnp.where(side > 0, 1, -p.shorter),
        p.bend * s * s + 2 * spread * p.girth * (across - 0.5),
        p.hotspot * jnp.where(is_spot, 0.5 + size + 6 * spread, 0.4 * s),
        jnp.where(is_spot, 0.2 + brightness, 10 * p.jet * s * brightness**30),
    )
    return Source(body, blobs, p.contrast, 0.4)


def shell(frame: Frame) -> Source:
    """A supernova remnant or a ring: a limb-brightened, lopsided shell with arcs on its rim."""
    p = choose(
        frame.dice,
        flattening=(0.7, 1),
        warp=Log(0.02, 0.16),
        hollow=(0.55, 0.95),
        lopsided=(0, 2),
        barrel=(-1.2, 1.2),
        patchy=(0.2, 1.3),
        ring=(-1, 1.5),
        nebula=Log(0.01, 2),
        arc=Log(0.004, 0.03),
        contrast=Log(0.3, 10),
    )
    x = frame.x + p.warp * frame.fields.warp_x
    y = frame.y / p.flattening + p.warp * frame.fields.warp_y
    r2 = (x * x + y * y) / 0.8
    soft = 0.04 + 2 * frame.resolution
    body = chord(1 - r2, soft) - chord(p.hollow - r2, soft)
    body = body * (1 + jnp.clip(p.ring, 0, 1) * (jnp.minimum(r2, 1) - 1))
    body += 0.3 * p.nebula**2 * jnp.exp(-12 * r2)
    tilt = p.lopsided * x + p.barrel * y * y + p.patchy * frame.fields.warp_y
    body = jnp.maximum(body, 0) * jnp.exp(jnp.clip(tilt, -4, 4))

    t, (start, depth, span, brightness), ripple = strands(frame)
    angle = TURN * start + (0.3 + 0.9 * span) * t
    radius = 0.88 - 0.6 * depth**2 + 0.04 * ripple + 0.4 * (span - 0.5) * depth * t
    x, y = radius * jnp.cos(angle), radius * jnp.sin(angle)
    flux = (1 - 4 * t * t) * (0.05 + brightness**3) * radius * jnp.exp(p.lopsided * x + ripple / 2)
    return Source(body, Blobs(x, y * p.flattening, p.arc * (1 + span), flux), p.contrast, 0.5)


def filaments(frame: Frame) -> Source:
    """Bundles of thin threads in a faint glow, as in relics and the Galactic centre."""
    p = choose(
        frame.dice,
        spread=Log(0.08, 0.8),
        disorder=Log(0.15, 4),
        bend=(-0.6, 0.6),
        ripple=Log(0.01, 0.12),
        width=Log(0.006, 0.03),
        contrast=Log(1, 100),
    )
    t, (along, across, turn, brightness), ripple = strands(frame)
    angle = p.disorder * (turn - 0.5)
    length = 1.3 - 0.9 * brightness
    x = along - 0.5 + length * t * jnp.cos(angle) - p.ripple * ripple * jnp.sin(angle)
    y = p.spread * (2 * across - 1) + length * t * jnp.sin(angle) + p.ripple * ripple
    flux = (1 - 4 * t * t) * jnp.exp(ripple / 2 - 0.6 * frame.depth * brightness)
    blobs = Blobs(x, y + p.bend * x * x, p.width * (1 + 0.4 * ripple) * (0.7 + along), flux)
    height = (frame.y - p.bend * frame.x**2 + 0.1 * frame.fields.warp_y) / (p.spread + 0.05)
    return Source(jnp.exp(-4 * frame.x**4 - height**2), blobs, p.contrast, 0.55)


def disc(frame: Frame) -> Source:
    """An inclined star-forming disc, with spiral arms or a ring, dotted with HII regions."""
    p = choose(
        frame.dice,
        flattening=(0.2, 1),
        winding=(2.5, 8),
        arms=(0.2, 2),
        scale=(0.2, 0.6),
        ring=(-0.6, 0.7),
        regions=Log(15, 500),
        size=Log(0.005, 0.04),
        contrast=Log(0.5, 10),
    )
    x = frame.x + 0.04 * frame.fields.warp_x
    y = (frame.y + 0.03 * frame.fields.warp_y) / p.flattening
    r2 = x * x + y * y + 1e-4
    r, ring = jnp.sqrt(r2), jnp.maximum(p.ring, 0)
    phase = 2 * p.winding * r / (0.6 + r)
    arms = ((x * x - y * y) * jnp.cos(phase) + 2 * x * y * jnp.sin(phase)) / (r2 + 0.01)
    body = jnp.exp(p.arms * arms - jnp.abs(r - ring) * (1 + 4 * ring) / p.scale - 2 * r2 * r2)

    out, around, size, rarity = frame.scatter
    index = jnp.arange(BLOBS, dtype=jnp.float32)
    r = ring + (0.9 * out - ring) * (1 - ring)
    angle = p.winding * r / (0.6 + r) + np.pi * (index % 2 + 4 * (around - 0.5) ** 3)
    flux = jnp.where(index < p.regions, (0.2 + size) / (rarity + 0.02), 0)
    blobs = Blobs(r * jnp.cos(angle), r * jnp.sin(angle) * p.flattening, p.size * size, flux)
    return Source(body, blobs, p.contrast, 0.45)


def cloud(frame: Frame) -> Source:
    """Turbulent diffuse emission with clumps and a bright front: a halo or an HII complex."""
    p = choose(
        frame.dice,
        flattening=(0.4, 1),
        warp=(0.08, 0.25),
        cusp=(1, 5),
        front=(-3, 1),
        clumps=Log(1, 60),
        size=Log(0.01, 0.1),
        contrast=Log(0.1, 5),
    )
    x = frame.x + p.warp * frame.fields.warp_x
    y = frame.y / p.flattening + p.warp * frame.fields.warp_y
    r2 = x * x + y * y
    beyond_front = (x + 0.2) / (0.03 + frame.resolution)
    shadow = jnp.clip(p.front, -1, 0) * (2 - 2 * beyond_front / jnp.sqrt(1 + beyond_front**2))
    body = jnp.exp(shadow - p.cusp * jnp.sqrt(r2 + 0.01) - 1.5 * r2 * r2)

    along, across, size, rarity = frame.scatter
    flux = jnp.where(np.arange(BLOBS) < p.clumps, size / (rarity + 0.05), 0)
    blobs = Blobs(along - 0.4, (across - 0.5) * p.flattening, p.size * size, flux)
    return Source(body, blobs, p.contrast, 0.75)


def chord(inside: Array, soft: Array) -> Array:
    """The path length through a sphere, sqrt(inside), with its edge rounded over `soft`."""
    ramp = jnp.clip(inside + soft, 0, 2 * soft)
    return (ramp * ramp / (4 * soft) + jnp.maximum(inside - soft, 0)) / jnp.sqrt(
        jnp.maximum(inside, 0) + soft
    )


def strands(frame: Frame) -> tuple[Array, Array, Array]:
    """For each blob: its place on a strand (-1/2 to 1/2), the strand's four dice, and a ripple."""
    t = jnp.asarray(np.tile(np.linspace(-0.5, 0.5, BEADS), STRANDS), jnp.float32)
    dice = jnp.repeat(frame.scatter[:, :STRANDS], BEADS, axis=1)
    ripple = jnp.sin(5 * t + 97 * dice[0]) + 0.35 * jnp.sin(13 * t + 89 * dice[1])
    return t, dice, ripple
