"""Coil maps from the centre of k-space, by ESPIRiT (Uecker et al. 2014)."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxuq.core.checks import as_shape
from jaxuq.mri.calibration_block import LEAST_WIDTH, waves

KERNEL = 6  # the width of a patch in the calibration block
THRESHOLD = 0.02  # of the largest singular value: where the signal's subspace ends
CROP = 0.9  # a pixel with a smaller eigenvalue is outside the object
SQUARINGS = 5


def espirit(block: Any, shape: Any, sigma: float = 0.0) -> np.ndarray:
    """Maps (coil, y, x) whose squares sum to 1 on the object, and that are 0 away from it.

    By ESPIRiT (Uecker et al. 2014): at each pixel, the eigenvector of eigenvalue near 1 of the
    projection on the block's patches. `block` is a fully sampled centre of k-space, as (coil, y,
    x), with white noise of SD `sigma`. The phase is that of the coils' principal component.
    """
    block, shape = np.asarray(block), as_shape(shape)
    if block.ndim != 3 or min(block.shape[1:]) < LEAST_WIDTH or not np.isfinite(block).all():
        raise ValueError(f"the block must be finite, (coil, y, x) and {LEAST_WIDTH} or more wide")
    if (unit := np.abs(block).max()) == 0:
        raise ValueError("the centre of k-space is empty; is it centred?")
    block, coils = (block / unit).astype(np.complex64), len(block)
    size = tuple(min(KERNEL, n // 2) for n in block.shape[1:])
    patches = sliding_window_view(block, size, (1, 2)).transpose(1, 2, 3, 4, 0)
    patches = patches.reshape(-1, size[0] * size[1] * coils)
    powers, vectors = np.linalg.eigh(patches.T @ patches.conj())
    noise_edge = np.sqrt(2) * sigma / unit * sum(map(np.sqrt, patches.shape))
    least = min(max(THRESHOLD**2 * powers[-1], noise_edge**2), 0.1 * powers[-1])
    kernels = vectors[:, powers > least]
    lags = _summed_by_lag((kernels @ kernels.conj().T).reshape(*size, coils, *size, coils))

    flat = block.reshape(coils, -1)
    principal = np.linalg.eigh(flat @ flat.conj().T)[1][:, -1]
    down, across = (waves(n, 2 * k - 1) for n, k in zip(shape, size, strict=True))
    by_column = np.einsum("xj,ijcd->ixcd", across, lags, optimize=True)
    rows = [_top_vectors(np.tensordot(row, by_column, 1), principal) for row in down]
    if not np.any(rows):
        raise ValueError("ESPIRiT found no object; is k-space centred, and the noise as given?")
    return np.ascontiguousarray(np.moveaxis(np.array(rows), -1, 0))


def _summed_by_lag(projector: np.ndarray) -> np.ndarray:
    rows, columns, coils = projector.shape[:3]
    lags = np.zeros((2 * rows - 1, 2 * columns - 1, coils, coils), projector.dtype)
    for i, j in np.ndindex(rows, columns):
        lags[i : i + rows, j : j + columns] += projector[i, j, :, ::-1, ::-1].transpose(1, 2, 0, 3)
    return lags / np.float32(rows * columns)


def _top_vectors(matrices: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Of eigenvalue near 1, or zero. No eigenvalue is over 1, so high powers keep only those."""
    power = matrices
    for _ in range(SQUARINGS):
        power = power @ power
    vectors = power @ start
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-15))
    values = np.einsum("xc,xcd,xd->x", vectors.conj(), matrices, vectors).real
    return vectors * (values > CROP)[:, None]


def with_phase(maps: np.ndarray, block: np.ndarray) -> np.ndarray:
    """The maps times the phase of a blurred image, so that what they leave is nearly real."""
    pairs = zip(maps.shape[1:], block.shape[1:], strict=True)
    down, across = (
        waves(n, k) * np.cos(np.pi * (np.arange(k) - k // 2) / (k + 1)) ** 2 for n, k in pairs
    )
    blurred = np.sum(maps.conj() * (down @ block @ across.T), axis=0)
    return (maps * np.exp(1j * np.angle(blurred))).astype(np.complex64)
