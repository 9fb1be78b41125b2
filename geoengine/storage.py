"""Atomic writing, and the versioned, memory-mapped file that holds networks and models.

A saved file is a fixed prefix, a JSON header, and raw little-endian arrays at aligned offsets.
See docs/formats.md.
"""

import json
import mmap
import os
import shutil
import struct
import tempfile
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from geoengine.errors import GeoEngineError, StorageError

PathLike = str | os.PathLike[str]
_Bundle = TypeVar("_Bundle", bound=NamedTuple)

_MAGIC = b"GEOENGINE\r\n\x00"
_PREFIX = struct.Struct("<12sIQ")  # magic, CRC-32 of all that follows the prefix, header bytes
_ALIGNMENT = 64
_PAGE = "web page"
_USUAL_SUFFIXES = {"network": (".net",), _PAGE: (".html", ".htm")}  # and .model for the rest


class Saved(NamedTuple):
    """The contents of a saved file. The arrays are read-only views of its memory map."""

    meta: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def bundle(self, name: str, kind: type[_Bundle]) -> _Bundle:
        """Rebuild a named bundle of arrays that `flatten` took apart."""
        return kind._make(self.arrays[f"{name}.{field}"] for field in kind._fields)


def flatten(**bundles: NamedTuple) -> dict[str, NDArray[Any]]:
    """Name each array of each bundle ``bundle.field``, for `save_arrays`."""
    return {
        f"{name}.{field}": array
        for name, bundle in bundles.items()
        for field, array in bundle._asdict().items()
    }


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a draft path to write to, which replaces `path` once the block has succeeded.

    The draft keeps the file's suffix, and the file its permissions. After a failure or a kill,
    `path` is as it was. A pipe or a device is not replaced, but sent the whole draft.
    """
    if Path(path).is_dir():
        check_output(path, None)
    target, is_stream = Path(path).resolve(), Path(path).exists() and not Path(path).is_file()
    folder = Path(tempfile.gettempdir()) if is_stream else target.parent
    draft = folder / f".draft-{uuid.uuid4().hex[:8]}-{Path(path).name}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            if Path(path).exists():
                draft.touch(0o600)
            yield draft
            if is_stream:
                _send(draft, path)
                return
            check_output(path, kind_of(draft))
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror or error}") from error


def check_output(path: PathLike, kind: str | None, *, inputs: Iterable[PathLike] = ()) -> None:
    """Raise if writing `path` would replace a folder, one of `inputs`, or a file of another kind.

    `kind` is as `kind_of` gives it, or "model" for any model. A file of no known kind is taken to
    be what its suffix says.
    """
    target = Path(path)
    if target.is_dir():
        raise StorageError(f"{path}: is a folder; name a file to write")
    if not target.is_file():
        return
    for source in filter(os.path.exists, inputs):
        if target.samefile(source) or target.resolve().is_relative_to(Path(source).resolve()):
            raise StorageError(f"{path}: is also an input; name another output")
    found = kind_of(target)
    if found is None:
        suffixes = _USUAL_SUFFIXES.get(str(kind), (".model",))
        is_same = kind is None or target.suffix.lower() in suffixes or not target.stat().st_size
    else:
        is_same = found == kind or (kind == "model" and found not in _USUAL_SUFFIXES)
    if not is_same:
        held = f"a {found}" if found else f"something other than a {kind}"
        raise StorageError(f"{path}: holds {held}; name another output, or delete it first")


def kind_of(path: PathLike) -> str | None:
    """Return the kind of a saved network or model, "web page", or None for any other file."""
    with suppress(OSError, ValueError, LookupError, struct.error), Path(path).open("rb") as file:
        prefix = file.read(_PREFIX.size)
        if prefix.startswith(_MAGIC):
            return file.read(200).split(b'"')[3].decode()  # the header starts {"kind": "...
        if prefix.lstrip().lower().startswith(b"<!doctype html"):
            return _PAGE
    return None


def save_arrays(
    path: PathLike,
    *,
    kind: str,
    version: int,
    meta: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """Write numeric arrays and JSON-ready `meta` to one file, atomically."""
    layout, blocks, offset = {}, [], 0
    for name, array in arrays.items():
        block = np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("<"))
        layout[name] = {"dtype": block.dtype.str, "shape": array.shape, "offset": offset}
        blocks += [block.reshape(-1).view(np.uint8).data, memoryview(_padding(block.nbytes))]
        offset += block.nbytes + len(blocks[-1])
    header = json.dumps({"kind": kind, "version": version, "meta": meta, "arrays": layout}).encode()
    blocks[:0] = [memoryview(header), memoryview(_padding(_PREFIX.size + len(header)))]

    checksum = 0
    for piece in blocks:
        checksum = zlib.crc32(piece, checksum)
    with atomic_path(path) as draft, draft.open("wb") as file:
        file.write(_PREFIX.pack(_MAGIC, checksum, len(header)))
        file.writelines(blocks)


def load_arrays(path: PathLike, *, kind: str, version: int) -> Saved:
    """Map a file of the given `kind`, refusing one that is damaged or newer than `version`."""
    try:
        with Path(path).open("rb") as file:
            prefix = file.read(_PREFIX.size)
            if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
                raise StorageError(f"{path}: is not a saved geoengine {kind}")
            _, expected, header_size = _PREFIX.unpack(prefix)
            checksum = 0
            while chunk := file.read(1 << 20):  # read, not mapped: unused arrays take no memory
                checksum = zlib.crc32(chunk, checksum)
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise StorageError(f"{path}: cannot be read: {error.strerror}") from error

    with damage_reported(path):
        if checksum != expected:
            raise ValueError("its checksum is wrong")
        header_end = _PREFIX.size + header_size
        header = json.loads(data[_PREFIX.size : header_end])
        if header["kind"] != kind:
            raise StorageError(f"{path}: holds a {header['kind']}, not a {kind}")
        if header["version"] > version:
            raise StorageError(
                f"{path}: has format version {header['version']}, and this geoengine reads up to "
                f"{version}; upgrade geoengine"
            )
        start = header_end + len(_padding(header_end))
        arrays = {name: _view(data, start, **entry) for name, entry in header["arrays"].items()}
        return Saved(header["meta"], arrays)


@contextmanager
def damage_reported(path: PathLike) -> Iterator[None]:
    """Report a missing key or a broken invariant inside the block as damage to a saved file."""
    try:
        yield
    except GeoEngineError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise StorageError(f"{path}: is truncated or corrupt ({error}); make it again") from error


def _send(draft: Path, stream: PathLike) -> None:
    """Copy a file into a pipe or a device. A pipe that nothing reads is an error, not a wait."""
    descriptor = os.open(stream, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0))
    os.set_blocking(descriptor, True)
    with draft.open("rb") as file, os.fdopen(descriptor, "wb") as sink:
        shutil.copyfileobj(file, sink)


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def _view(data: mmap.mmap, start: int, dtype: str, shape: list[int], offset: int) -> NDArray[Any]:
    count = int(np.prod(shape))
    return np.frombuffer(data, np.dtype(dtype), count, start + offset).reshape(shape)
