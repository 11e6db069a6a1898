"""The non-uniform FFT as a JAX primitive, with its own derivative and batching rules.

jax-finufft's rules fail under `vmap` and give wrong gradients under `shard_map`, so it serves
only as a lowering. Double precision also lives only in the lowering: programs see their own
precision, whatever `jax_enable_x64` says.
"""

import functools
import importlib.machinery
import importlib.util
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxuq.core.arrays import vary_like
from jaxuq.operators.gridding import Gridder

# Rounding coordinates to float32 costs this relative error for each pixel of image width.
SINGLE_PRECISION_ERROR = 5e-8
THREADED_SIZE = 100_000  # points and pixels

nufft_p = Primitive("jaxuq_nufft")


@functools.partial(jax.jit, static_argnames=("shape", "eps", "to_points"))
def nufft(
    values: Array, points: Array, low: Array, *, shape: tuple[int, ...], eps: float, to_points: bool
) -> Array:
    """Sum values exp(-i k.(n - shape // 2)) over the pixels n (`to_points`) or over the points.

    The points are k = `points` + `low`, where `low` holds what `points` lost to rounding. The two
    directions are each other's transpose. Leading axes of `values` are batches.
    """
    dtype = jnp.result_type(values, points, jnp.complex64)
    real = jnp.finfo(dtype).dtype
    operands = vary_like((values.astype(dtype), points.astype(real), low.astype(real)))
    return nufft_p.bind(*operands, shape=shape, eps=eps, to_points=to_points)


def _evaluate(*operands: Array, **options: Any) -> Array:
    with jax.disable_jit(False):  # only a lowering can compute it
        return nufft(*operands, **options)


def _abstract(values: Any, points: Any, _: Any, *, shape: Any, to_points: bool, **__: Any) -> Any:
    if to_points:
        result = (*values.shape[: -len(shape)], points.shape[0])
    else:
        result = (*values.shape[:-1], *shape)
    return values.update(shape=result, sharding=values.sharding.update(spec=jax.P()))


def _jvp(primals: Any, tangents: Any, **options: Any) -> tuple[Array, Any]:
    values, points, low = primals
    d_values, d_points, _ = tangents
    transform = lambda v: nufft(v, points, low, **options)
    result, terms = transform(values), []
    if not isinstance(d_values, ad.Zero):
        terms.append(transform(d_values))
    if not isinstance(d_points, ad.Zero):
        pixels = [jnp.arange(n, dtype=points.dtype) - n // 2 for n in options["shape"]]
        for axis, pixel in enumerate(jnp.meshgrid(*pixels, indexing="ij", sparse=True)):
            if options["to_points"]:
                terms.append(transform(-1j * pixel * values) * d_points[:, axis])
            else:
                terms.append(-1j * pixel * transform(values * d_points[:, axis]))
    return result, functools.reduce(jnp.add, terms or [jnp.zeros_like(result)])


def _transpose(cotangent: Any, _: Any, *points: Array, to_points: bool, **options: Any) -> Any:
    values = nufft(ad.instantiate_zeros(cotangent), *points, to_points=not to_points, **options)
    return values, None, None


def _batch(operands: Any, axes: Any, **options: Any) -> tuple[Array, int]:
    if axes[1] is None and axes[2] is None:
        return nufft(jnp.moveaxis(operands[0], axes[0], 0), *operands[1:], **options), 0
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    stacked = [batching.bdim_at_front(x, a, size) for x, a in zip(operands, axes, strict=True)]
    return lax.map(lambda one: nufft(*one, **options), stacked), 0


def _by_gridding(values: Array, points: Array, shape: Any, eps: float, to_points: bool) -> Array:
    gridder = Gridder(points, shape, eps)
    return gridder.to_points(values) if to_points else gridder.to_image(values)


def _by_finufft(values: Array, points: Array, shape: Any, eps: float, to_points: bool) -> Array:
    import jax_finufft

    # Its error is up to a few times its tolerance, and it refuses one near the rounding error.
    eps = max(eps / 4, 10 * float(jnp.finfo(points.dtype).eps))
    # Threads cost a small transform more than they save, and far more when the cores are busy.
    is_small = len(points) + math.prod(shape) < THREADED_SIZE
    options = {"iflag": -1, "eps": eps, "opts": jax_finufft.options.Opts(nthreads=int(is_small))}
    flat = values.reshape(-1, *(shape if to_points else points.shape[:1]))
    if to_points:
        result = jax_finufft.nufft2(flat, *points.T, **options)
        return result.reshape(*values.shape[: -len(shape)], len(points))
    result = jax_finufft.nufft1(shape, flat, *points.T, **options)
    return result.reshape(*values.shape[:-1], *shape)


def _lowering(backend: Any, has_double: bool) -> Any:
    def compute(
        values: Array, points: Array, low: Array, *, shape: Any, eps: float, to_points: bool
    ) -> Array:
        result_type = values.dtype
        if has_double and eps < SINGLE_PRECISION_ERROR * max(shape):
            values, points = values.astype(jnp.complex128), points.astype(jnp.float64) + low
        # A non-finite point can crash a compiled library. It spoils the result instead.
        usable = jnp.isfinite(points).all(axis=1)
        points = jnp.where(usable[:, None], points, 0)
        points = points - 2 * jnp.pi * jnp.round(points / (2 * jnp.pi))
        result = backend(values, points, shape, eps, to_points).astype(result_type)
        return jnp.where(usable if to_points else usable.all(), result, jnp.nan)

    def lower(context: Any, *operands: Any, **options: Any) -> Any:
        with jax.enable_x64(has_double):
            return mlir.lower_fun(compute, multiple_results=False)(context, *operands, **options)

    return lower


def _backend(library: str) -> Any:
    """jax-finufft if it holds this compiled library. Importing it is slow, so only look."""
    package = importlib.util.find_spec("jax_finufft")
    folders = package.submodule_search_locations if package else None
    found = folders and importlib.machinery.PathFinder.find_spec(library, folders)
    return _by_finufft if found else _by_gridding


nufft_p.def_impl(_evaluate)
nufft_p.def_abstract_eval(_abstract)
ad.primitive_jvps[nufft_p] = _jvp
ad.primitive_transposes[nufft_p] = _transpose
batching.primitive_batchers[nufft_p] = _batch
mlir.register_lowering(nufft_p, _lowering(_by_gridding, has_double=False))
mlir.register_lowering(nufft_p, _lowering(_backend("jax_finufft_cpu"), True), platform="cpu")
mlir.register_lowering(nufft_p, _lowering(_backend("jax_finufft_gpu"), True), platform="cuda")
mlir.register_lowering(nufft_p, _lowering(_by_gridding, True), platform="rocm")
