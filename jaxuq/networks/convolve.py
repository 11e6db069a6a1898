"""The convolution of a network's layer, with derivatives that are as fast as it is.

The convolutions that JAX derives from `lax.conv_general_dilated` have their axes in another order.
Inside a loop, XLA runs those twenty times slower on a CPU. This primitive's derivatives of every
order are itself, on transposed arrays, so all of them keep the one fast layout.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxuq.core.arrays import vary_like

Padding = tuple[int, int]

convolve_p = Primitive("jaxuq_convolve")


@functools.partial(jax.jit, static_argnames="padding")
def convolve(x: Array, kernel: Array, padding: Padding) -> Array:
    """Cross-correlate x (batch, rows, columns, in) with a kernel (rows, columns, in, out).

    `padding` is the zeros added on each side of the rows and of the columns.
    """
    dtype = jnp.result_type(x, kernel)
    return convolve_p.bind(*vary_like((x.astype(dtype), kernel.astype(dtype))), padding=padding)


def _compute(x: Array, kernel: Array, *, padding: Padding) -> Array:
    # The barriers keep XLA from folding transposes back into the convolution.
    x, kernel = lax.optimization_barrier((x, kernel))
    result = lax.conv_general_dilated(
        x,
        kernel,
        (1, 1),
        [(n, n) for n in padding],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision="highest",  # a GPU's default would make images depend on their units
    )
    return lax.optimization_barrier(result)


def _abstract(x: Any, kernel: Any, *, padding: Padding) -> Any:
    rows, cols = (x.shape[1 + i] + 2 * padding[i] - kernel.shape[i] + 1 for i in (0, 1))
    shape = (x.shape[0], rows, cols, kernel.shape[3])
    return x.update(shape=shape, weak_type=False, sharding=x.sharding.update(spec=jax.P()))


def _transpose(cotangent: Any, x: Any, kernel: Any, *, padding: Padding) -> Any:
    cotangent = ad.instantiate_zeros(cotangent)
    if ad.is_undefined_primal(x):
        rest = tuple(kernel.shape[i] - 1 - padding[i] for i in (0, 1))
        return convolve(cotangent, kernel[::-1, ::-1].swapaxes(2, 3), rest), None
    by_channel = convolve(x.transpose(3, 1, 2, 0), cotangent.transpose(1, 2, 0, 3), padding)
    return None, by_channel.transpose(1, 2, 0, 3)


def _batch(operands: Any, axes: Any, *, padding: Padding) -> tuple[Array, int]:
    x, kernel = operands
    if axes[1] is None:
        x = jnp.moveaxis(x, axes[0], 0)
        result = convolve(x.reshape(-1, *x.shape[2:]), kernel, padding)
        return result.reshape(*x.shape[:2], *result.shape[1:]), 0
    size = kernel.shape[axes[1]]
    stacked = [
        batching.bdim_at_front(a, axis, size) for a, axis in zip(operands, axes, strict=True)
    ]
    return lax.map(lambda pair: convolve(*pair, padding), stacked), 0


convolve_p.def_impl(_compute)
convolve_p.def_abstract_eval(_abstract)
ad.defjvp(
    convolve_p,
    lambda dx, _, kernel, padding: convolve(dx, kernel, padding),
    lambda dkernel, x, _, padding: convolve(x, dkernel, padding),
)
ad.primitive_transposes[convolve_p] = _transpose
batching.primitive_batchers[convolve_p] = _batch
mlir.register_lowering(convolve_p, mlir.lower_fun(_compute, multiple_results=False))
