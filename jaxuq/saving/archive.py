"""The container: an uncompressed zip of a JSON manifest and .npy files, which NumPy can open.

A zip's own checksums skip its headers, so its comment ends with a CRC-32 of all bytes before that.
"""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from jaxuq.core.files import check_folder, staged

VERSION = 1
MANIFEST = "jaxuq.json"
SEAL = b"jaxuq crc32 "
DIGITS = 8
CHUNK = 2**20


def write_archive(
    path: Path, manifest: dict[str, Any], arrays: Sequence[np.ndarray], overwrite: bool
) -> None:
    _check_target(path, overwrite)
    text = json.dumps({"version": VERSION, **manifest}, allow_nan=False, separators=(",", ":"))
    with staged(path.parent) as stage, open(stage / path.name, "w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = SEAL + bytes(DIGITS)
            archive.writestr(_entry(MANIFEST), text)
            for index, array in enumerate(arrays):
                with archive.open(_entry(f"{index}.npy"), "w", force_zip64=True) as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        checksum = _checksum(file)
        file.seek(-DIGITS, os.SEEK_END)
        file.write(checksum)
        file.flush()
        os.fsync(file.fileno())
        _check_target(path, overwrite)  # another writer may have finished meanwhile


def read_archive(path: Path) -> tuple[dict[str, Any], list[np.ndarray]]:
    with open(path, "rb") as file:
        _require_ours(file)
        try:
            with zipfile.ZipFile(file) as archive:
                _require_plain(archive.infolist(), _size(file))
                manifest = json.loads(archive.read(MANIFEST))
                # Before anything that a later format might do differently.
                if (version := manifest["version"]) == VERSION:
                    if _checksum(file) != file.read():
                        raise ValueError("its checksum is wrong")
                    count = len(archive.infolist()) - 1
                    return manifest, [_read_array(archive, f"{i}.npy") for i in range(count)]
                if not version > VERSION:
                    raise ValueError(f"there is no format {version}")
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy raise a dozen kinds on bad bytes
            raise ValueError(f"it is damaged ({error})") from error
    raise ValueError(f"it has the newer format version {version}, not {VERSION}; upgrade jaxuq")


def _check_target(path: Path, overwrite: bool) -> None:
    check_folder(path.parent, [path.name], overwrite=True)
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists; choose another name, or pass overwrite=True")


def _entry(name: str) -> zipfile.ZipInfo:
    """With no trace of the time or the platform, so that a value always gives the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = 3, 0o644 << 16
    return entry


def _size(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)


def _checksum(file: IO[bytes]) -> bytes:
    """Of all but the last digits, at which it leaves the file."""
    end, crc = _size(file) - DIGITS, 0
    file.seek(0)
    for start in range(0, end, CHUNK):
        crc = zlib.crc32(file.read(min(CHUNK, end - start)), crc)
    return b"%0*x" % (DIGITS, crc)


def _require_ours(file: IO[bytes]) -> None:
    """Either end shows that a file is ours, so damage to the other is reported as damage."""
    head = file.read(30 + len(MANIFEST))  # a zip starts with 30 bytes and its first member's name
    if not head:
        raise ValueError("it is damaged (empty)")
    starts = b"PK\3\4".startswith(head[:4]) and MANIFEST.encode().startswith(head[30:])
    file.seek(max(_size(file) - len(SEAL) - DIGITS, 0))
    if not starts and file.read(len(SEAL)) != SEAL:
        raise ValueError("it is not a jaxuq file")


def _require_plain(entries: Sequence[zipfile.ZipInfo], size: int) -> None:
    """Then nothing that is read can be larger than the file."""
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ValueError("a member is compressed")
    if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
        raise ValueError("its members claim a size larger than the file")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name} has an unknown header")
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in "biufc":
            raise ValueError(f"{name} does not hold numbers")
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - member.tell():
            raise ValueError(f"{name} claims a size that it does not have")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
