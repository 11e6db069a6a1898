"""Checks that an operator, an observation or a method keeps its contract.

Each raises AssertionError with the cause. Run them on your own:

    uq.testing.check_operator(my_operator)
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import dot
from jaxuq.core.protocols import Observation, Operator, is_linear
from jaxuq.core.pytree import as_pytree, pytree

__all__ = ["check_adjoint", "check_method", "check_observation", "check_operator", "operator_calls"]

TRANSFORMATIONS = ("jit", "vmap", "grad", "pmap", "shard_map")
METHOD_CHECKS = (*TRANSFORMATIONS, "units")


def check_adjoint(operator: Operator, rtol: float = 1e-4) -> None:
    """Check that `forward` is linear, and that `adjoint` is its adjoint."""
    a, b = _images(operator)
    ya, yb = operator.forward(a), operator.forward(b)
    _close(operator.forward(2 * a - 3 * b), 2 * ya - 3 * yb, rtol, "forward is not linear")
    # Random data would be nearly orthogonal to everything, and hide an error.
    y = ya + _random(2, ya.shape, ya.dtype) * jnp.std(ya)
    back = operator.adjoint(y)
    if back.shape != a.shape or jnp.iscomplexobj(back) != jnp.iscomplexobj(a):
        kind = "complex" if jnp.iscomplexobj(a) else "real"
        raise AssertionError(f"adjoint must return a {kind} image of shape {a.shape}")
    for x, image in ((a, ya), (b, yb)):
        scale = jnp.linalg.norm(image.ravel()) * jnp.linalg.norm(y.ravel())
        if not (error := abs(dot(image, y) - dot(x, back)) / scale) <= rtol:
            raise AssertionError(f"adjoint is not the adjoint of forward: error {error:.2g}")


def check_operator(
    operator: Operator, checks: Iterable[str] = TRANSFORMATIONS, rtol: float = 1e-4
) -> None:
    """`check_adjoint`, and that A^H A is right under each of the JAX transformations named."""
    if jax.tree_util.all_leaves([operator]):
        raise AssertionError("the operator is not a pytree: use jaxuq.Linear or @jaxuq.pytree")
    check_adjoint(operator, rtol)
    normal, brighten = lambda op, x: op.adjoint(op.forward(x)), lambda x, t: t * x
    _check(normal, operator, _images(operator), checks, rtol, brighten)


def check_observation(obs: Observation, rtol: float = 1e-3) -> None:
    """Check that chi2, residual, normal, rescale, spectrum and simulate agree with each other."""
    x, y = (obs.noise * _random(seed, obs.shape, obs.dtype) for seed in (0, 1))
    gradient = jax.grad(obs.chi2)(x).conj() * obs.noise
    _close(-gradient / 2, obs.residual(x) / obs.noise, rtol, "residual is not chi2's descent")
    step = jnp.abs(obs.residual(x)).max() / obs.noise * y
    if is_linear(obs):
        change = obs.residual(x) - obs.residual(x + step)
        _close(change, obs.normal(step), rtol, "normal is not its slope")
    scaled = obs.rescale(1e3)
    _close(scaled.chi2(x / 1e3), obs.chi2(x), rtol, "rescale changes chi2")
    _close(scaled.residual(x / 1e3), obs.residual(x) / 1e3, rtol, "rescale changes the residual")
    _close(scaled.noise, obs.noise / 1e3, rtol, "rescale does not scale the noise")
    spectrum = obs.spectrum()
    if spectrum.shape != obs.shape or spectrum.min() < 0 or not 0.5 < spectrum.mean() < 2:
        raise AssertionError("spectrum must be image-shaped, not negative, and about 1 on average")
    chi2 = obs.simulate(jax.random.key(2), x).chi2(x)
    if not abs(chi2 - obs.dof) < 5 * jnp.sqrt(2 * obs.dof):
        raise AssertionError(f"simulated data have chi2 {chi2} at their truth, for {obs.dof} dof")


def check_method(
    method: Callable[..., Any],
    obs: Observation,
    truth: Array,
    *,
    takes_key: bool = False,
    checks: Iterable[str] = METHOD_CHECKS,
    rtol: float = 2e-3,
) -> None:
    """Check a Reconstructor, or with `takes_key` a Sampler or an Uncertainty.

    It sees simulations of `truth` through `obs`. Leave out of `checks` what it cannot support:
    "units" if it has a setting in the image's units, "grad" if it accepts and rejects.
    """

    def run(method: Any, seen: Observation) -> Any:
        result = method(jax.random.key(0), seen) if takes_key else method(seen)
        values = {k: v for k, v in vars(result).items() if k not in ("status", "moments")}
        return jax.tree.map(lambda v: jnp.where(result.status.ok, v, jnp.nan), values)

    method, checks = as_pytree(method), list(checks)
    inputs = [obs.simulate(jax.random.key(seed), truth) for seed in (1, 2)]
    result = run(method, inputs[0])
    if not all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(result)):
        raise AssertionError("the method's status reports a failure, or its result is not finite")
    if "units" in checks:
        checks.remove("units")
        for unit in (1e-6, 1e6):
            scaled = run(method, inputs[0].rescale(unit))
            scaled = jax.tree.map(functools.partial(jnp.multiply, unit), scaled)
            _close(scaled, result, rtol, f"the result changes when the data are divided by {unit}")
    brighten = lambda seen, t: obs.simulate(jax.random.key(1), t * truth)
    _check(run, method, inputs, checks, rtol, brighten)


def operator_calls(method: Callable[[Any], Any], obs: Observation) -> int:
    """How often `method(obs)` applies the operator and its adjoint, at full size."""
    before = _Counted.calls
    jax.block_until_ready(method(_Counted(obs)))
    jax.effects_barrier()
    return _Counted.calls - before


@pytree
class _Counted:
    obs: Any
    calls: ClassVar[int] = 0

    def __getattr__(self, name: str) -> Any:
        member = getattr(vars(self).get("obs"), name)
        if name not in ("normal", "residual", "chi2", "rescale", "simulate"):
            return member

        def counted(*arguments: Any) -> Any:
            if name in ("rescale", "simulate"):
                return _Counted(member(*arguments))
            jax.debug.callback(_count, arguments[0].ravel()[0])  # once for each image of a batch
            return member(*arguments)

        return counted


def _count(_: Any) -> None:
    _Counted.calls += 1


def _check(
    function: Callable[[Any, Any], Any],
    shared: Any,
    inputs: Any,
    checks: Iterable[str],
    rtol: float,
    vary: Callable[[Any, Array], Any],
) -> None:
    """Compare `function(shared, input)` under transformations with its plain results."""
    expected = _stack([function(shared, one) for one in inputs])
    for name in checks:
        if name not in TRANSFORMATIONS:
            raise ValueError(f"unknown check {name!r}; choose from {METHOD_CHECKS}")
        if name == "grad":
            _check_gradient(lambda t: function(shared, vary(inputs[0], t)), rtol)
        else:
            found = _RUNNERS[name](function, shared, inputs)
            _close(found, expected, rtol, f"the result changes under {name}")


def _under_jit(function: Any, shared: Any, inputs: Any) -> Any:
    traces = []

    @jax.jit
    def compiled(*arguments: Any) -> Any:
        traces.append(arguments)
        return function(*arguments)

    results = _stack([compiled(shared, one) for one in inputs])
    if len(traces) > 1:
        raise AssertionError("new data caused a new compilation")
    return results


def _under_vmap(function: Any, shared: Any, inputs: Any) -> Any:
    return jax.jit(jax.vmap(function, (None, 0)))(shared, _stack(inputs))


def _under_pmap(function: Any, shared: Any, inputs: Any) -> Any:
    count = min(jax.local_device_count(), len(inputs))
    mapped = jax.pmap(function, in_axes=(None, 0))
    parts = [mapped(shared, _stack(inputs[i : i + count])) for i in range(0, len(inputs), count)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def _under_shard_map(function: Any, shared: Any, inputs: Any) -> Any:
    mesh = jax.sharding.Mesh(jax.local_devices()[: len(inputs)], "inputs")
    local = lambda shared, batch: jax.lax.map(functools.partial(function, shared), batch)
    specs = jax.P(), jax.P("inputs")
    sharded = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=specs[1])
    return jax.jit(sharded)(shared, _stack(inputs))


_RUNNERS = {
    "jit": _under_jit,
    "vmap": _under_vmap,
    "pmap": _under_pmap,
    "shard_map": _under_shard_map,
}


def _check_gradient(function: Callable[[Array], Any], rtol: float) -> None:
    """Compare the derivative in the input's brightness with a central difference."""
    base = jax.tree.leaves(function(jnp.float32(1)))

    def overlap(t: Array) -> Array:
        pairs = zip(jax.tree.leaves(function(t)), base, strict=True)
        return jnp.stack([dot(value, b) / dot(b, b) for value, b in pairs]).sum()

    gradient = jax.jit(jax.grad(overlap))(jnp.float32(1))
    # A solver's tolerance needs the long step, and a network's kinks a short one.
    slope = lambda step: (overlap(1 + step) - overlap(1 - step)) / (2 * step)
    difference = min(map(slope, jnp.float32([3e-2, 3e-3, 3e-4])), key=lambda d: abs(d - gradient))
    _close(gradient, difference, 25 * rtol, "the gradient disagrees with a finite difference")


def _stack(trees: Any) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _images(operator: Operator) -> list[Array]:
    dtype = complex if getattr(operator, "is_complex", False) else float
    return [_random(seed, operator.shape, dtype) for seed in (0, 1)]


def _random(seed: int, shape: tuple[int, ...], dtype: Any = float) -> Array:
    return jax.random.normal(jax.random.key(seed), shape, dtype)


def _close(found: Any, expected: Any, rtol: float, problem: str) -> None:
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        a, b = (np.ravel(np.asarray(leaf, complex)) for leaf in (a, b))
        error, size = np.linalg.norm(a - b), np.linalg.norm(b)
        if not error <= rtol * size:
            raise AssertionError(f"{problem}: error {error:.3g} on {size:.3g}")
