"""The states of a training run, kept on disk by orbax."""

import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

VERSION = 1
KEPT = 2


class Checkpoints:
    """The latest states of one run, in `folder`. A state appears whole or not at all.

    `settings` identify the run: a folder that holds another one is refused.
    """

    def __init__(self, folder: Any, settings: dict[str, Any]) -> None:
        self.folder, self.settings = Path(folder).absolute(), settings
        # Orbax removes old states by name, so ours have a name that nothing else would.
        options = ocp.CheckpointManagerOptions(
            max_to_keep=KEPT, step_prefix="jaxuq-checkpoint", enable_async_checkpointing=False
        )
        self.manager = ocp.CheckpointManager(self.folder, options=options)

    def save(self, step: int, state: Any) -> None:
        leaves = jax.device_get(jax.tree.leaves(state))
        about = {"version": VERSION, "settings": self.settings, "checksum": checksum(leaves)}
        # As one row of bytes, since orbax takes no empty arrays and is slow with many small ones.
        content = np.frombuffer(b"".join(np.asarray(leaf).tobytes() for leaf in leaves), np.uint8)
        items = {"about": ocp.args.JsonSave(about), "state": ocp.args.StandardSave([content])}
        self.manager.save(step, args=ocp.args.Composite(**items))

    def resume(self, start: Any) -> Any:
        """The latest state, or `start` if there is none."""
        if (step := self.manager.latest_step()) is None:
            return start
        about = self._read(step, about=ocp.args.JsonRestore())
        if not isinstance(about, dict) or not {"version", "settings", "checksum"} <= set(about):
            raise self._damaged(step)
        if about["version"] != VERSION:
            raise ValueError(
                f"{self.folder} holds checkpoints of version {about['version']}, from a newer "
                f"jaxuq; this one reads version {VERSION}"
            )
        if other := [k for k, v in self.settings.items() if not _same(about["settings"].get(k), v)]:
            raise ValueError(
                f"{self.folder} holds another run (it differs in: {', '.join(other)}); "
                "repeat its settings to resume it, or choose another folder"
            )
        leaves, structure = jax.tree.flatten(jax.device_get(start))
        ends = np.cumsum([leaf.nbytes for leaf in leaves])
        [content] = self._read(step, state=ocp.args.StandardRestore([np.empty(ends[-1], np.uint8)]))
        if checksum([content]) != about["checksum"]:
            raise self._damaged(step)
        parts = zip(np.split(np.asarray(content), ends[:-1]), leaves, strict=True)
        arrays = [np.frombuffer(a, b.dtype).reshape(b.shape) for a, b in parts]
        return jax.tree.unflatten(structure, arrays)

    def _read(self, step: int, **item: Any) -> Any:
        try:
            return self.manager.restore(step, args=ocp.args.Composite(**item))[next(iter(item))]
        except Exception as error:  # orbax and its storage raise every kind
            raise self._damaged(step) from error

    def _damaged(self, step: int) -> ValueError:
        return ValueError(
            f"the checkpoint of step {step} in {self.folder} is damaged; "
            "move it away to resume from the one before"
        )


def _same(stored: Any, value: Any) -> bool:
    """Lists hold computed numbers, which another machine rounds differently."""
    if not isinstance(value, list) or np.shape(stored) != np.shape(value):
        return stored == value
    return np.linalg.norm(np.subtract(stored, value)) <= 0.01 * np.linalg.norm(value)


def checksum(tree: Any) -> int:
    total = 0
    for leaf in jax.tree.leaves(tree):
        total = zlib.crc32(np.asarray(leaf).tobytes(), total)
    return total
