"""The fully sampled block about the echo, from which coil maps are made."""

from typing import Any

import numpy as np

WIDTH, LEAST_WIDTH = 24, 6
MOST_SAMPLES = 8000  # that are fitted to fill it


def sampled_block(kspace: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The block, and how many samples its middle lies from the centre of k-space."""
    centre = np.array(mask.shape) // 2
    echo = _echo(kspace[:, mask], np.argwhere(mask) - centre)
    moves = [echo, echo * [1, 0], echo * [0, 1], 0 * echo]  # as far as the mask allows
    move, size = max(((m, _largest(mask, centre + m)) for m in moves), key=lambda m: min(m[1]))
    if min(size) < LEAST_WIDTH:
        raise ValueError(
            f"coil maps need a fully sampled centre of k-space, {LEAST_WIDTH} or more samples "
            f"wide, and this has {min(size)}; give maps, or check that k-space is centred"
        )
    return kspace[:, *_about(centre + move, size)], move


def gridded_block(
    kspace: np.ndarray, trajectory: np.ndarray, shape: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The same for samples (coil, M) off the grid, by least squares."""
    echo, side = _echo(kspace, trajectory * shape), min(WIDTH + 8, *shape)
    cycles = trajectory * shape - echo
    near = np.flatnonzero(np.abs(cycles).max(axis=1) < side / 2 - 1)
    if len(near) < side**2 / 4:
        raise ValueError("coil maps need a densely sampled centre of k-space; give maps")
    near = np.random.default_rng(0).permutation(near)[:MOST_SAMPLES]
    places = (np.arange(side) - side // 2) / side
    down, across = np.exp(-2j * np.pi * cycles[near].T[..., None] * places).astype(np.complex64)
    matrix = (down[:, :, None] * across[:, None]).reshape(len(near), -1) / np.float32(side)
    normal = matrix.conj().T @ matrix + np.float32(0.01) * np.eye(side**2, dtype=np.float32)
    images = np.linalg.solve(normal, matrix.conj().T @ kspace[:, near].T).T.reshape(-1, side, side)
    forward = waves(side, max(side - 8, LEAST_WIDTH)).conj()
    return forward.T @ images @ forward / side, echo


def waves(pixels: int, frequencies: int) -> np.ndarray:
    """The centred inverse DFT, from a few central frequencies to every pixel."""
    places, cycles = (np.arange(n) - n // 2 for n in (pixels, frequencies))
    return np.exp(2j * np.pi / pixels * np.outer(places, cycles)).astype(np.complex64)


def _echo(samples: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Where the signal peaks, in whole samples. Coils alone move it by one or two."""
    peak = places[np.linalg.norm(samples.astype(complex), axis=0).argmax()]
    return np.where(np.abs(peak) > 2.5, np.rint(peak), 0).astype(int)


def _about(middle: np.ndarray, size: Any) -> tuple[slice, ...]:
    return tuple(slice(m - n // 2, m - n // 2 + n) for m, n in zip(middle, size, strict=True))


def _largest(mask: np.ndarray, middle: np.ndarray) -> tuple[int, ...]:
    sizes = np.ndindex(WIDTH + 1, WIDTH + 1)
    full = (size for size in sizes if mask[_about(middle, size)].sum() == size[0] * size[1])
    return max(full, key=lambda size: (min(size), size[0] * size[1]))
