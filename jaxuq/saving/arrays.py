"""Arrays as plain NumPy values, with a record of what they were."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Record = dict[str, Any]

KINDS = ("numpy", "scalar", "jax", "weak", "key")


def is_array(value: Any) -> bool:
    # Not other subclasses of ndarray, whose masks or units would be lost.
    return type(value) in (np.ndarray, np.memmap) or isinstance(value, jax.Array | np.generic)


def store_array(array: Any, where: str) -> tuple[Record, np.ndarray]:
    record: Record
    if not isinstance(array, jax.Array):
        record = {"kind": "scalar" if isinstance(array, np.generic) else "numpy"}
    elif jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        record = {"kind": "key", "generator": str(jax.random.key_impl(array))}
        with jax.ensure_compile_time_eval():
            array = jax.random.key_data(array)
    else:
        # Weak types are part of what jit compiles for.
        record = {"kind": "weak" if array.ndim == 0 and jax.typeof(array).weak_type else "jax"}
    values = np.asarray(array, order="C")
    if values.dtype == jnp.bfloat16:  # which .npy files cannot name
        return record | {"bfloat16": True}, values.view(np.uint16)
    if not np.issubdtype(values.dtype, np.inexact) and values.dtype.kind not in "biu":
        raise ValueError(f"{where} has the unsupported dtype {values.dtype}")
    return record, values


def restore_arrays(records: Any, stored: Sequence[np.ndarray]) -> list[Any]:
    if not isinstance(records, list) or len(records) != len(stored):
        raise ValueError("it is damaged (its arrays are not those that it lists)")
    arrays = list(map(_on_host, records, stored, strict=True))
    moving = {i: a for i, a in enumerate(arrays) if records[i]["kind"] not in ("numpy", "scalar")}
    with jax.ensure_compile_time_eval():
        for index, array in jax.device_put(moving).items():
            if records[index]["kind"] == "key":
                array = jax.random.wrap_key_data(array, impl=records[index].get("generator"))
            arrays[index] = array
    return arrays


def _on_host(record: Any, values: np.ndarray) -> Any:
    if not isinstance(record, dict) or record.get("kind") not in KINDS:
        raise ValueError("it is damaged (an array is of no known kind)")
    if record.get("bfloat16"):
        values = values.view(jnp.bfloat16)
    if record["kind"] in ("numpy", "scalar"):
        return values if record["kind"] == "numpy" else values[()]
    if jax.dtypes.canonicalize_dtype(values.dtype) != values.dtype:
        raise ValueError(
            f"it holds {values.dtype} JAX arrays, which would be truncated; first call "
            'jax.config.update("jax_enable_x64", True)'
        )
    if record["kind"] == "weak" and jnp.result_type(type(values.item())) == values.dtype:
        return values.item()
    return values
