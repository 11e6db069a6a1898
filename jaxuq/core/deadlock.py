"""On a CPU, jax 0.11 deadlocks when several large FFTs run at once.

Each waits for threads that the others hold. This module does not import JAX, which takes long.
"""

import os
from importlib.metadata import version

FFTS_CAN_DEADLOCK = version("jax").startswith("0.11.")


def prevent() -> None:
    """Give each FFT one thread. It works only before JAX computes anything."""
    if FFTS_CAN_DEADLOCK and "multi_thread_eigen" not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_multi_thread_eigen=false".strip()
