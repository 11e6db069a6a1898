"""Share work between devices: by example, by sample, or by the rows of the image.

`devices` is by default all of them, on every host that `jax.distributed` has joined. Each host then
makes the same calls with the same arguments.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxuq.core.backend import mesh_of, placed
from jaxuq.core.checks import require_plane
from jaxuq.core.pytree import as_pytree, assign, pytree, replace, static
from jaxuq.core.slabs import ROWS
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.observations.split import SAMPLES, SplitData
from jaxuq.operators.convolution import Convolution

EXAMPLES = "jaxuq_examples"

Devices = Sequence[Any] | None


def map(function: Callable[..., Any], *batches: Any, devices: Devices = None) -> Any:
    """`function` of each example, stacked. Batches are pytrees with the examples as a first axis.

    The examples may be observations, or keys for draws and chains.
    """
    counts = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(batches)}
    if len(counts) != 1 or counts & {(), (0,)}:
        raise ValueError(f"every array needs the same first axis of examples, not {sorted(counts)}")
    mesh, ((count,),) = mesh_of(devices, EXAMPLES), counts
    if spare := -count % mesh.size:
        batches = jax.tree.map(lambda a: a[np.arange(count + spare) % count], batches)
    results = _map(as_pytree(function), placed(batches, mesh, jax.P(EXAMPLES)), mesh)
    return jax.tree.map(lambda a: a[:count], results) if spare else results


@functools.partial(jax.jit, static_argnums=2)
def _map(function: Any, batches: Any, mesh: jax.sharding.Mesh) -> Any:
    local = lambda function, batches: lax.map(lambda each: function(*each), batches)
    specs = jax.P(), jax.P(EXAMPLES)
    return jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=specs[1])(function, batches)


def split_data(obs: Measurements, devices: Devices = None) -> SplitData:
    """The same observation with its samples dealt out. Every method takes it."""
    if not hasattr(getattr(obs, "operator", None), "dealt"):
        raise TypeError("only the Measurements of visibilities or of a NUFFT can be split")
    mesh = mesh_of(devices, SAMPLES)
    operator, index = obs.operator.dealt(mesh.size)
    precision = jnp.where(index < 0, 0, obs.precision[index])
    own = {"operator": operator, "data": obs.data[index], "precision": precision}
    return SplitData(replace(obs, **placed(own, mesh, jax.P(SAMPLES))), mesh, obs.shape)


@pytree
class SplitImage:
    """Runs `method` with the rows of every image dealt out, so that no device holds one whole.

    It is called as `method` is, on a `Compressed` observation. That holds for `MAP` with the
    multiscale, edge and Gaussian priors, and for `PnP` with a `UNetDenoiser`. Any other method
    gives the same result, but may gather the image.
    """

    method: Any
    mesh: jax.sharding.Mesh = static()

    def __init__(self, method: Any, devices: Devices = None) -> None:
        assign(self, method=as_pytree(method), mesh=mesh_of(devices, ROWS))

    def __call__(self, *arguments: Any) -> Any:
        found = [each for each in arguments if isinstance(each, Compressed)]
        if len(found) != 1 or not isinstance(found[0].convolution, Convolution):
            raise TypeError("give a compressed observation; of a wide field, its about(image)")
        require_plane(shape := found[0].shape, "SplitImage")
        grid, unit = found[0].convolution.response.shape[-2:], 4 * self.mesh.size
        if grid != shape or any(n % unit for n in shape):
            raise ValueError(
                f"on {self.mesh.size} devices each side must be a multiple of {unit}, with no "
                f"prime factor over 5, unlike {shape}"
            )

        def place(leaf: Any) -> Any:
            is_image = np.shape(leaf)[-2:] == shape
            return placed(
                leaf, self.mesh, jax.P(*[None] * (np.ndim(leaf) - 2), ROWS) if is_image else jax.P()
            )

        return SplitImage._run(*jax.tree.map(place, (self, *arguments)))

    @jax.jit
    def _run(self, *arguments: Any) -> Any:
        with jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh):
            return self.method(*arguments)
