"""Share a sampler's work between devices."""

from collections.abc import Sequence
from typing import Any

import jax
from jax import Array

from jaxuq.core.backend import mesh_of
from jaxuq.core.checks import require_arguments
from jaxuq.core.protocols import Observation, Sampler
from jaxuq.core.pytree import as_pytree, assign, pytree, static
from jaxuq.core.results import Draws
from jaxuq.core.status import Status
from jaxuq.samplers.moments import Chains

AXIS = "samplers"


@pytree
class AcrossDevices:
    """The Sampler that runs `sampler` once on each device, by default every one.

    The draws are joined, and the moments and R-hat of chains are taken over all of them.
    """

    sampler: Sampler
    devices: tuple[Any, ...] | None = static()

    def __init__(self, sampler: Sampler, devices: Sequence[Any] | None = None) -> None:
        require_arguments("the sampler", sampler, "key", "obs")
        if devices is not None:
            devices = tuple(mesh_of(devices, AXIS).devices)
        assign(self, sampler=as_pytree(sampler), devices=devices)

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Draws:
        mesh = mesh_of(self.devices, AXIS)
        one = lambda sampler, keys, obs: jax.tree.map(lambda a: a[None], sampler(keys[0], obs))
        specs = jax.P(), jax.P(AXIS), jax.P()
        run = jax.shard_map(one, mesh=mesh, in_specs=specs, out_specs=specs[1])
        each = run(self.sampler, jax.random.split(key, mesh.size), obs)
        center, images = each.center.mean(axis=0), each.images.reshape(-1, *obs.shape)
        if not isinstance(each, Chains):
            return Draws(center, images, each.status.any())
        moments = each.moments.joined()
        quantiles = None if each.quantiles is None else each.quantiles.mean(axis=0)
        status = each.status.any() | Status(not_mixed=~moments.is_mixed)
        return Chains(center, images, status, quantiles=quantiles, moments=moments)
