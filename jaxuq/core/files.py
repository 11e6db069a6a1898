"""Write a set of files without harming what is there."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path


def check_folder(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Raise now, before any work is done, if these files could not or may not be written."""
    parent = _existing_part(folder)
    if not parent.is_dir():
        raise NotADirectoryError(f"cannot write to {folder}: {parent} is not a folder")
    if not os.access(parent, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write to {folder}: no permission")
    for path in (folder / name for name in names):
        if path.is_dir():
            raise IsADirectoryError(f"cannot write {path}: it is a folder")
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(f"{path} exists; choose another folder, or ask to --overwrite")


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A temporary folder whose files move into `folder` only if all were written."""
    with tempfile.TemporaryDirectory(prefix=".jaxuq-", dir=_existing_part(folder)) as stage:
        yield Path(stage)
        folder.mkdir(parents=True, exist_ok=True)
        for file in Path(stage).iterdir():
            file.replace(folder / file.name)


def _existing_part(path: Path) -> Path:
    return next(part for part in (path, *path.absolute().parents) if os.path.lexists(part))
