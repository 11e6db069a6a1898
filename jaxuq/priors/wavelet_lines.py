"""How a small patch changes an image's wavelet coefficients."""

import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import window
from jaxuq.core.protocols import Line, Lines
from jaxuq.priors.daubechies import decompose, transform_first_axis
from jaxuq.priors.lines import with_slope


def wavelet_lines(x: Array, order: int, strengths: Array) -> Lines:
    """The transform is separable, so a patch changes a band by (rows) patch (columns)^T."""
    levels = len(strengths) - 1
    bands, bases = decompose(x, order, levels), [_basis(n, order, levels) for n in x.shape]

    def line(corner: Array, offset: Array, direction: Array) -> Line:
        axes = zip(bases, corner, offset.shape, strict=True)
        near = (_near(basis, first, size, order) for basis, first, size in axes)
        patches, parts = jnp.stack([offset, direction]), []
        for level, (band, (i, rows), (j, cols)) in enumerate(zip(bands, *near, strict=True)):
            moves = jnp.einsum("ia,pab,jb->pij", rows, patches, cols, precision="highest")
            moves *= (i[:, None] % 2 + j % 2 > 0) | (level == levels)  # not the smooth places
            part = jnp.concatenate([band[i[:, None], j][None], moves])
            parts.append(strengths[level] * part.reshape(3, -1))
        here, shift, step = jnp.concatenate(parts, axis=1)
        return with_slope(lambda t: jnp.sum(jnp.abs(here + shift + t * step) - jnp.abs(here)))

    return line


def _basis(size: int, order: int, levels: int) -> list[Array]:
    """For each band, the matrix from one axis of the image to that axis of the band."""
    matrices, smooth = [], jnp.eye(size)
    for _ in range(levels):
        matrices.append(transform_first_axis(smooth, order))
        smooth = matrices[-1][::2]
    return [*matrices, smooth]


def _near(basis: list[Array], first: Array, size: int, order: int) -> list[tuple[Array, Array]]:
    """For each band, the rows that see `size` pixels from `first`, and those columns of them."""
    found, run = [], size
    for matrix in basis:
        run = run // 2 + order + 1  # pairs of rows at most, with one for an odd length
        columns = window(matrix, jnp.stack([0 * first, first]), (len(matrix), size))[0]
        rows = jnp.nonzero(columns.any(axis=1), size=min(2 * run, len(matrix)), fill_value=-1)[0]
        found.append((rows, columns[rows] * (rows >= 0)[:, None]))
    return found
