"""The one training loop."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from tqdm import tqdm

from jaxuq.core.backend import placed
from jaxuq.core.checks import require_count
from jaxuq.core.pytree import as_pytree, replace
from jaxuq.core.status import MethodFailed
from jaxuq.core.trained import Trained
from jaxuq.training.checkpoints import Checkpoints, checksum
from jaxuq.training.losses import default_loss
from jaxuq.training.optimizer import muon
from jaxuq.training.run import Run
from jaxuq.training.step import AXIS, Report, State, Trainer, find_weights, keeps_record

VALIDATIONS = 20  # in a run, each with a checkpoint
UNUSABLE = 0.2  # the share of examples without a finite gradient at which a run has diverged

_muon = functools.lru_cache(muon)  # the same object, so that a second run does not compile again


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class _Log:
    """What a run has seen so far. NaN stands for what is yet to come."""

    loss: np.ndarray  # of each step
    validation: np.ndarray  # (validations, examples)
    ranges: np.ndarray  # (2, conditions)
    seconds: np.ndarray


def train(
    key: Array,
    model: Any,
    examples: Callable[[Array], Any],
    steps: int,
    *,
    batch: int = 4,
    loss: Callable[[Any, Array, Any], Array] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    validation: Callable[[Array], Any] | None = None,
    validation_size: int = 32,
    averaging: float = 0.99,
    folder: Any = None,
    progress: bool = True,
) -> Run:
    """Fit the floating-point arrays of `model`, any pytree, on all devices of all hosts.

    Parts wrapped in `Frozen` stay as they are.

    Args:
        examples: `examples(key)` makes one example, under `jit`.
        batch: Examples a step. The result does not depend on how many devices share them.
        loss: `loss(model, key, example)`. By default `reconstruction_loss` for examples
            `(observation, truth)`, and `DenoisingLoss()` for `(noisy, sigma, truth)`.
        optimizer: By default `muon(steps)`.
        validation: Like `examples`, for images held out. By default `examples`, with other keys.
        averaging: The share of the averaged weights that a step keeps. They are the result.
        folder: Where to keep checkpoints. The same call with the same folder resumes.

    Raises:
        ValueError: An example is not finite, or the checkpoint is damaged or another run's.
        MethodFailed: The run diverged. The last checkpoint is from before that.
    """
    for name, count in {"steps": steps, "batch": batch, "validation_size": validation_size}.items():
        require_count(name, count)
    if not 0 <= averaging < 1:
        raise ValueError(f"averaging must be at least 0 and under 1, not {averaging}")
    if not any(is_weight := find_weights(model)):
        raise ValueError("the model holds no floating-point arrays to train; is it a pytree?")
    key, validation_key = jax.random.split(key)
    parts = as_pytree(examples), as_pytree(loss or default_loss), is_weight
    trainer = Trainer(key, model, *parts, optimizer or _muon(steps), averaging, *_share(batch))
    held_out = as_pytree(validation or examples), jax.random.split(validation_key, validation_size)
    step, evaluate = jax.jit(Trainer.step), jax.jit(Trainer.evaluate)
    place = lambda tree: placed(tree, trainer.mesh, jax.P())
    held_out = place(held_out)
    state, trainer = trainer.start(), place(trainer)

    first = jax.device_get(evaluate(trainer, place(state.average), *held_out))
    _check(first, 0)
    stops = np.unique(np.linspace(0, steps, VALIDATIONS + 1).astype(int))
    blank = lambda *shape: np.full(shape, np.nan)
    names = sorted(first.conditions)
    log = _Log(blank(steps), blank(len(stops), validation_size), blank(2, len(names)), np.zeros(()))
    log.validation[0] = first.loss
    checkpoints = None
    if folder is not None:
        own = evaluate(trainer, place(state.average), trainer.examples, held_out[1])
        checkpoints = Checkpoints(folder, _identity(trainer, state, log, own.loss))
        state, log = jax.tree.map(np.array, checkpoints.resume((state, log)))

    state, done = place(state), int(state.step)
    with tqdm(total=steps, initial=done, desc="training", disable=not progress) as bar:
        for index in np.flatnonzero(stops > done).tolist():
            began, reports = time.perf_counter(), []
            for count in range(stops[index - 1], stops[index]):
                state, report = step(trainer, state)
                reports.append(jax.device_get(report))
                _require_finite(reports[-1], count)
                bar.update()
            seen = jax.tree.map(lambda *leaves: np.stack(leaves), *reports)
            held = jax.device_get(evaluate(trainer, state.average, *held_out))
            _check(seen, stops[index])
            _check(held, stops[index], first.loss)
            _record(log, stops, index, seen, held, time.perf_counter() - began)
            bar.set_postfix(validation=f"{np.nanmean(held.loss):.4g}")
            if checkpoints:
                checkpoints.save(int(stops[index]), (state, log))

    model = trainer.with_weights(jax.device_put(jax.device_get(state.average)))
    run = Run(model, log.loss, stops, np.nanmean(log.validation, axis=1), float(log.seconds))
    return _labelled(run, names, log.ranges, batch) if keeps_record(model) else run


def _share(batch: int) -> tuple[jax.sharding.Mesh, tuple[int, int]]:
    """As many devices as divide the batch. A CPU is fastest on one example at a time."""
    devices = jax.devices()
    if jax.process_count() > 1 and batch % len(devices):
        raise ValueError(
            f"across hosts, the batch must be a multiple of all {len(devices)} devices"
        )
    used = max(n for n in range(1, len(devices) + 1) if batch % n == 0)
    groups = batch if jax.default_backend() == "cpu" else used
    return jax.sharding.Mesh(devices[:used], AXIS), (groups, batch // groups)


def _identity(trainer: Trainer, state: State, log: _Log, losses: Array) -> dict[str, Any]:
    """What tells runs apart. Functions can be known only by what they give."""

    @jax.jit
    def update_at(state: State, count: int) -> Array:
        set_count = lambda leaf: leaf + count if jnp.issubdtype(leaf.dtype, jnp.integer) else leaf
        moments = jax.tree.map(set_count, state.optimizer)
        ones = optax.tree.ones_like(state.weights)
        return optax.tree.norm(trainer.optimizer.update(ones, moments, state.weights)[0])

    return {
        "key": checksum(jax.random.key_data(trainer.key)),
        "model": checksum(trainer.model),
        "examples": checksum(trainer.examples),
        "loss or examples": np.nan_to_num(losses).tolist(),
        "validation": np.nan_to_num(log.validation[0]).tolist(),
        "optimizer": [float(update_at(state, len(log.loss) * n // 4)) for n in range(5)],
        "size of state": sum(leaf.nbytes for leaf in jax.tree.leaves(state)),
        "steps": len(log.loss),
        "batch": trainer.layout[0] * trainer.layout[1],
        "averaging": float(trainer.averaging),
    }


def _require_finite(report: Report, step: int) -> None:
    if not report.is_finite.all():
        raise ValueError(
            f"an example at step {step} holds NaN or infinity: check the training data"
        )


def _check(report: Report, step: int, first_losses: Any = None) -> None:
    _require_finite(report, step)
    if np.mean(~report.is_used) > UNUSABLE:
        cause = "the loss or its gradient is not finite"
    elif first_losses is not None and np.nanmean(report.loss) > _worst_allowed(first_losses):
        cause = f"the validation loss rose from {np.nanmean(first_losses):.4g}"
        cause += f" to {np.nanmean(report.loss):.4g}"
    else:
        return
    advice = "lower the learning rate" if step else "check the loss and the model"
    raise MethodFailed(f"training diverged by step {step}: {cause}; {advice}")


def _worst_allowed(losses: np.ndarray) -> float:
    return np.nanmean(losses) + 2 * np.nanstd(losses) + 0.5 * abs(np.nanmean(losses))


def _record(log: _Log, stops: Any, index: int, seen: Report, held: Report, seconds: float) -> None:
    losses = np.ma.masked_invalid(seen.loss.reshape(len(seen.loss), -1))
    log.loss[stops[index - 1] : stops[index]] = losses.mean(axis=1).filled(np.nan)
    log.validation[index] = np.where(held.is_used, held.loss, np.nan)
    for column, (_, values) in enumerate(sorted(seen.conditions.items())):
        low, high = log.ranges[:, column]
        log.ranges[:, column] = np.fmin(low, values.min()), np.fmax(high, values.max())
    log.seconds += seconds


def _labelled(run: Run, names: list[str], ranges: np.ndarray, batch: int) -> Run:
    """The run with its model's record brought up to date. Earlier training still counts."""
    before = run.model.trained
    met = {name: (low, high) for name, low, high in before.ranges}
    for name, (low, high) in zip(names, ranges.T.tolist(), strict=True):
        met[name] = min(low, met.get(name, (low,))[0]), max(high, met.get(name, (0, high))[1])
    line = f"{len(run.loss)} steps of {batch} examples, in {run.seconds / 60:.1f} minutes."
    card = f"{before.card}\n{line}" if before.card != Trained().card else line
    trained = Trained(tuple((name, *ends) for name, ends in met.items()), card)
    return dataclasses.replace(run, model=replace(run.model, trained=trained))
