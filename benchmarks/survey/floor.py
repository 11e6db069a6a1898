"""The least time that a program's FFTs and matrix products could take on this machine.

The program is run once more with a counter in each loop, so solvers count their real steps. Each
FFT is priced at the fastest that SciPy or XLA does it alone, and products and convolutions at the
rate of a large matrix product. A NUFFT counts as the FFT of its twice oversampled grid, and 6 x 6
products for each point. All else is free: stencils, sums, random numbers and memory traffic.
"""

import collections
import functools
import math
import os

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from common import timed
from jax.extend.core import ClosedJaxpr, Literal

REPEATS = 8
FOOTPRINT = 36


def work_of(function, *arguments):
    """How many of each kind of FFT it takes, and how many "flops" and operator "calls"."""
    total = collections.Counter()
    closed = jax.make_jaxpr(function)(*arguments)
    jax.block_until_ready(jax.jit(_counting(closed, total))(*jax.tree.leaves(arguments)))
    jax.effects_barrier()
    return total


def seconds_for(work):
    ffts = sum(
        count * _fft_seconds(*kind) for kind, count in work.items() if isinstance(kind, tuple)
    )
    return ffts + work["flops"] / _flops_per_second()


def _counting(closed, total):
    def run(*arguments):
        own = collections.Counter()
        results = _evaluate(closed, arguments, own, total)
        if own:
            jax.debug.callback(lambda: total.update(own))
        return results

    return run


def _evaluate(closed, arguments, own, total):
    jaxpr = getattr(closed, "jaxpr", closed)
    values = dict(
        zip(
            jaxpr.constvars + jaxpr.invars,
            [*getattr(closed, "consts", ()), *arguments],
            strict=True,
        )
    )
    read = lambda var: var.val if isinstance(var, Literal) else values[var]
    counted = lambda body: jax.make_jaxpr(_counting(body, total))(*body.in_avals)
    for eqn in jaxpr.eqns:
        name, given, params = eqn.primitive.name, [*map(read, eqn.invars)], eqn.params
        if name in ("while", "scan", "cond"):
            is_body = lambda node: isinstance(node, ClosedJaxpr)
            params = dict(params) | {
                key: jax.tree.map(counted, params[key], is_leaf=is_body)
                for key in {"body_jaxpr", "jaxpr", "branches"} & set(params)
            }
            results = eqn.primitive.bind(*given, **params)
        elif name == "custom_linear_solve":
            sizes = params["const_lengths"]
            first = sizes.matvec + sizes.vecmat
            inputs = given[first : first + sizes.solve] + given[sum(sizes) :]
            results = _evaluate(params["jaxprs"].solve, inputs, own, total)
        elif inner := params.get("jaxpr") or params.get("call_jaxpr"):
            if params.get("name") in ("normal", "residual"):
                own["calls"] += math.prod(given[-1].shape[:-2])
            results = _evaluate(inner, given, own, total)
        else:
            own.update(_work(name, given, eqn.outvars[0].aval if eqn.outvars else None, params))
            results = eqn.primitive.bind(*given, **params)
        results = results if eqn.primitive.multiple_results else [results]
        values |= zip(eqn.outvars, results, strict=True)
    return [*map(read, jaxpr.outvars)]


def _work(name, given, result, params):
    if name == "fft":
        lengths = tuple(params["fft_lengths"])
        shape = (*result.shape[: -len(lengths)], *lengths)
        return {(shape, len(lengths), "RFFT" in params["fft_type"].name): 1}
    if name == "dot_general":
        inner = math.prod(given[0].shape[axis] for axis in params["dimension_numbers"][0][0])
        return {"flops": 2 * inner * result.size * (4 if result.dtype.kind == "c" else 1)}
    if name == "jaxuq_convolve":
        return {"flops": 2 * math.prod(given[1].shape[:3]) * result.size}
    if name == "jaxuq_nufft":
        samples = result if params["to_points"] else given[0]
        grid = (*samples.shape[:-1], *(scipy.fft.next_fast_len(2 * n) for n in params["shape"]))
        return {(grid, len(params["shape"]), False): 1, "flops": 4 * FOOTPRINT * samples.size}
    return {}


@functools.cache
def _fft_seconds(shape, rank, is_real):
    """Half of a pair, there and back."""
    axes, x = tuple(range(-rank, 0)), np.ones(shape, np.float32 if is_real else np.complex64)

    def pair(library, x, **options):
        there, back = (library.rfftn, library.irfftn) if is_real else (library.fftn, library.ifftn)
        return back(there(x, axes=axes, **options), shape[-rank:], axes=axes, **options)

    looped = jax.jit(lambda x: jax.lax.fori_loop(0, REPEATS, lambda _, x: pair(jnp.fft, x), x))
    alone = (_best(lambda n=n: pair(scipy.fft, x, workers=n)) for n in (1, os.cpu_count()))
    return min(*alone, _best(functools.partial(looped, jnp.asarray(x))) / REPEATS) / 2


@functools.cache
def _flops_per_second(side=1536):
    product, a = jax.jit(lambda a: jnp.matmul(a, a, precision="highest")), jnp.ones((side, side))
    return 2 * side**3 / _best(lambda: product(a))


def _best(function, tries=20):
    """Not the median: a busy moment would raise the floor, and flatter every method."""
    return min(timed(function)[1] for _ in range(tries))
