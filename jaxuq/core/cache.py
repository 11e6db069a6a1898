"""Keep compiled programs on disk, so that a command's second run does not compile them again."""

import contextlib
import os
from pathlib import Path

MOST_BYTES = 500 * 10**6  # beyond which the oldest programs go


def keep_compiled_programs() -> None:
    """In the user's own cache folder, unless JAX's settings name another or turn the cache off."""
    import jax  # not before it is needed, as it is slow to import
    import platformdirs

    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"] or settings["jax_compilation_cache_dir"]:
        return
    folder = platformdirs.user_cache_path("jaxuq", appauthor=False)
    with contextlib.suppress(OSError):  # a read-only home is no reason to stop
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that will be run
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            prune(folder, MOST_BYTES)


def prune(folder: Path, most_bytes: int) -> None:
    """JAX can limit the size itself, but then reads the whole folder for each program it adds."""
    programs = {path: path.stat() for path in folder.glob("jit_*-cache")}
    for path in sorted(programs, key=lambda path: -programs[path].st_mtime):
        if (most_bytes := most_bytes - programs[path].st_size) < 0:
            path.unlink(missing_ok=True)
