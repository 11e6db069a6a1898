"""The checks of test_parallel.py that need four devices, or several processes."""

import os
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

WORDS = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", 4 if WORDS[0] != "host" else 1 if WORDS[2:] else 2)
if WORDS[2:]:
    address = f"127.0.0.1:{WORDS[2]}"
    options = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
    jax.distributed.initialize(address, 2, int(WORDS[3]), heartbeat_timeout_seconds=20, **options)

from problems import KEY, blobs, error, observe, random_points  # noqa: E402

import jaxuq as uq  # noqa: E402
from jaxuq import parallel  # noqa: E402

SAMPLES = 1203
SOLVER = uq.MAP(uq.Positive(uq.MultiscalePrior(power=1.0)), tolerance=1e-5)


def problem(shape, is_wide=False):
    points, sky = (
        random_points(SAMPLES),
        np.kron(blobs((16, 16)), np.ones(np.floor_divide(shape, 16))),
    )
    depth = -((np.indices(shape) / shape[0] - 0.5) ** 2).sum(axis=0)
    operator = uq.WStack(points, 3 * points[::-1, 0], depth) if is_wide else uq.NUFFT(points, shape)
    return observe(operator, sky, 1.0, nonnegative=True)


def compare(split, plain, given, whole, tolerance=2e-3):
    """In value and gradient. No array of the compiled programs has the shape `whole`."""
    loss = lambda function: jax.grad(lambda x, t: jnp.sum(function(x, t) ** 2), argnums=1)
    for ours, theirs in ((split, plain), (loss(split), loss(plain))):
        compiled = jax.jit(ours).lower(given[0], 1.0).compile()
        assert error(compiled(given[0], 1.0), jax.jit(theirs)(given[1], 1.0)) < tolerance
        text = compiled.as_text()
        found = re.findall(
            rf".*(?: all-gather\(|\[(?:\d+,)*{whole}[\],]).*", re.sub(r"metadata={.*", "", text)
        )
        assert not found, "\n".join(line[:200] for line in found[:10])


def spread(tree, axis, spec):
    mesh = jax.sharding.Mesh(jax.devices(), axis)
    return jax.tree.map(lambda a: jax.device_put(a, jax.NamedSharding(mesh, spec(a))), tree)


def examples():
    obs = problem((16, 16)).compress(KEY)
    batch = jax.vmap(lambda key: obs.simulate(key, blobs(obs.shape)))(jax.random.split(KEY, 12))
    image = lambda seen, t: uq.MAP(uq.GaussianPrior(t))(seen).image
    split = lambda batch, t: parallel.map(
        jax.tree_util.Partial(lambda t, seen: image(seen, t), t), batch
    )
    placed = spread(batch, parallel.EXAMPLES, lambda _: jax.P(parallel.EXAMPLES))
    compare(split, jax.vmap(image, (0, None)), (placed, batch), "12,16,16")
    assert np.array_equal(parallel.map(jnp.add, np.arange(5), np.ones(5)), np.arange(1, 6))


def samples(is_wide=False):
    obs = problem((16, 16), is_wide)
    split = parallel.split_data(obs)
    uq.testing.check_observation(split)
    uq.testing.check_observation(split.compress(KEY, draws=4))
    image = lambda seen, t: SOLVER(seen.rescale(t)).image
    compare(image, image, (split, obs), f"(?:{SAMPLES}|{SAMPLES + 1}|4,301)")
    assert error(uq.reconstruct(split).image, uq.reconstruct(obs).image) < 0.02


def wide():
    samples(is_wide=True)


def image(method=SOLVER, shape=(48, 64), tolerance=2e-3):
    obs = problem(shape).compress()
    by_rows = lambda a: jax.P(*[None] * (a.ndim - 2), parallel.ROWS) if a.ndim > 1 else jax.P()
    run = lambda method: lambda seen, t: method(seen.rescale(t)).image
    split, given = run(parallel.SplitImage(method)), (spread(obs, parallel.ROWS, by_rows), obs)
    compare(split, run(method), given, "{},{}".format(*shape), tolerance)
    assert len(split(obs, 1.0).sharding.device_set) == 4


def network():
    image(uq.PnP(uq.pretrained("generic-denoiser"), tolerance=0, max_steps=10), (512, 16))


def host():
    from jaxuq import training

    folder, rank = Path(WORDS[1]), jax.process_index()
    if list(folder.glob("jaxuq-checkpoint*")):
        print("resumed")
    if WORDS[4:] and rank == 1:
        save = training.loop.Checkpoints.save
        training.loop.Checkpoints.save = lambda self, step, state: (
            os._exit(1) if step > 6 else save(self, step, state)
        )
    source = training.Noisy(training.Crops([blobs((16, 16))]))
    model = uq.networks.UNetDenoiser(KEY, (8,))
    model = training.train(
        KEY, model, source, 20, validation_size=2, folder=folder, progress=False
    ).model
    obs = problem((16, 16))
    whole = lambda x: np.asarray(
        jax.jit(lambda x: x, out_shardings=jax.NamedSharding(x.sharding.mesh, jax.P()))(x)
    )
    images = SOLVER(parallel.split_data(obs)), parallel.SplitImage(SOLVER)(obs.compress())
    np.savez(folder / f"{rank}.npz", model.leave.kernel, *(whole(each.image) for each in images))


globals()[WORDS[0]]()
