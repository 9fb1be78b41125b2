"""Atomic writing, and the versioned, memory-mapped file that holds networks and models.

A saved file is a fixed prefix, a JSON header, and raw little-endian arrays at aligned offsets.
See docs/formats.md.
"""

import json
import mmap
import os
import struct
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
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

    The draft keeps the file's suffix. After a failure or a kill, `path` is as it was.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise StorageError(f"{path}: is a folder; name a file to write")
    draft = target.with_name(f".draft-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror or error}") from error


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Raise if writing `output` would replace one of a job's own inputs."""
    if not Path(output).exists():
        return
    for source in inputs:
        if source is not None and Path(source).exists() and Path(source).samefile(output):
            raise StorageError(f"{output}: is also an input; name another output")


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


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def _view(data: mmap.mmap, start: int, dtype: str, shape: list[int], offset: int) -> NDArray[Any]:
    count = int(np.prod(shape))
    return np.frombuffer(data, np.dtype(dtype), count, start + offset).reshape(shape)
