"""Opening a FITS file so that whatever is wrong with it is told in one line."""

import gzip
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from astropy.io import fits

TRUNCATED = "the file is truncated; copy or export it again"


@contextmanager
def open_fits(path: Path) -> Iterator[tuple[fits.HDUList, Any]]:
    """Yield the HDUs and the decompressed bytes of a complete FITS file, read-only.

    A ValueError raised inside the block gains the file's name.
    """
    if path.is_dir():
        raise ValueError(f"{path}: this is a directory, not a FITS file or a Measurement Set")
    # Old archives break the standard in harmless ways, and astropy warns about each.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            _check_signature(stream.read(512))
            stream.seek(0)
            with fits.open(stream, memmap=False, lazy_load_hdus=False) as hdus:
                _check_complete(hdus, stream)
                yield hdus, stream
        except ValueError as error:
            raise ValueError(f"{path}: {_one_line(error)}") from error
        except EOFError as error:
            raise ValueError(f"{path}: {TRUNCATED}") from error
        except (OSError, LookupError, TypeError, zlib.error, fits.VerifyError) as error:
            raise ValueError(f"{path}: the file is truncated or damaged ({error!r})") from error


def cards(header: fits.Header) -> dict[str, Any]:
    """The cards that have a value. One that cannot be parsed is kept as text."""
    for card in header.cards:
        card.verify("silentfix+ignore")
    return {key: value for key, value in header.items() if value not in (None, "")}


def _check_signature(start: bytes) -> None:
    if not start:
        raise ValueError("the file is empty")
    if start[257:262] == b"ustar":
        raise ValueError(
            "this is a tar archive, not FITS; if it holds a Measurement Set, unpack it"
        )
    if not b"SIMPLE".startswith(start[:6]):
        raise ValueError("this is not a FITS file")


def _check_complete(hdus: fits.HDUList, stream: Any) -> None:
    """Astropy only warns about a cut, and goes on with the HDUs before it."""
    last = hdus[-1].fileinfo()
    stream.seek(last["datLoc"] + last["datSpan"] - 1)
    final_byte, beyond = stream.read(1), stream.read(8)
    if not final_byte or (beyond and b"XTENSION".startswith(beyond)):
        raise ValueError(TRUNCATED)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
