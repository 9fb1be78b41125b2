"""Atomic writing, and the versioned file of arrays that holds networks and models.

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
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from geoengine.errors import GeoEngineError, StorageError

PathLike = str | os.PathLike[str]
_Bundle = TypeVar("_Bundle", bound=NamedTuple)
_Loaded = TypeVar("_Loaded")

_MAGIC = b"GEOENGINE\r\n\x00"
_PREFIX = struct.Struct("<12sIQ")  # magic, CRC-32 of all that follows the prefix, header bytes
_ALIGNMENT = 64
_PAGE = "web page"
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")  # a map may be saved as one
_PAGE_SUFFIXES = (".html", ".htm", *PICTURE_SUFFIXES)


class Saved(NamedTuple):
    """The contents of a saved file. Arrays that were loaded are read-only."""

    meta: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def bundle(self, name: str, kind: type[_Bundle]) -> _Bundle:
        """Rebuild a named bundle of arrays that `flatten` took apart."""
        return kind._make(self.arrays[f"{name}.{each}"] for each in kind._fields)

    def part(self, name: str) -> "Saved":
        """Return one of the parts that `nested` joined."""
        own = {n.partition("/")[2]: a for n, a in self.arrays.items() if n.startswith(f"{name}/")}
        return Saved(self.meta.get(name, {}), own)

    def nested(self, parts: Mapping[str, "Saved"]) -> "Saved":
        """Return these contents with named parts inside them."""
        meta = {name: part.meta for name, part in parts.items() if part.meta}
        arrays = {f"{name}/{n}": a for name, part in parts.items() for n, a in part.arrays.items()}
        return Saved(self.meta | meta, self.arrays | arrays)

    def renamed(self, names: Mapping[str, str]) -> "Saved":
        """Return these contents with each key of `names` replaced within the arrays' names."""
        arrays = self.arrays
        for old, new in names.items():
            arrays = {name.replace(old, new): array for name, array in arrays.items()}
        return Saved(self.meta, arrays)


@dataclass(frozen=True)
class PrivateCopy:
    """The path of a copy that nothing else will write to. Messages name its `source`.

    It is mapped where another file is read, so the processes that load it share its memory.
    """

    path: Path
    source: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.source)


@dataclass(frozen=True)
class FileFormat:
    """One kind of saved file. Each of `upgrades` turns contents of its version into the next's."""

    kind: str
    version: int = 1
    upgrades: Mapping[int, Callable[[Saved], Saved]] = field(default_factory=dict)

    def save(self, path: PathLike, saved: Saved) -> None:
        """Write numeric arrays and JSON-ready `meta` to one file, atomically."""
        layout, blocks, offset = {}, [], 0
        for name, array in saved.arrays.items():
            block = np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("<"))
            layout[name] = {"dtype": block.dtype.str, "shape": array.shape, "offset": offset}
            blocks += [block.reshape(-1).view(np.uint8).data, memoryview(_padding(block.nbytes))]
            offset += block.nbytes + len(blocks[-1])
        fields = {"kind": self.kind, "version": self.version, "meta": saved.meta, "arrays": layout}
        header = json.dumps(fields).encode()
        blocks[:0] = [memoryview(header), memoryview(_padding(_PREFIX.size + len(header)))]

        checksum = 0
        for piece in blocks:
            checksum = zlib.crc32(piece, checksum)
        with atomic_path(path) as draft, draft.open("wb") as file:
            file.write(_PREFIX.pack(_MAGIC, checksum, len(header)))
            file.writelines(blocks)

    def load(self, path: PathLike, build: Callable[[Saved], _Loaded]) -> _Loaded:
        """Return what `build` makes of a file, brought up to this version.

        Later changes to the file change nothing. One that is damaged, newer or of another kind
        raises `StorageError`, as does a missing key or a `ValueError` in `build`.
        """
        data = _read(path, self.kind)
        _, checksum, header_size = _PREFIX.unpack_from(data)
        with damage_reported(path):
            if zlib.crc32(data[_PREFIX.size :]) != checksum:
                raise ValueError("its checksum is wrong")
            header_end = _PREFIX.size + header_size
            header = json.loads(bytes(data[_PREFIX.size : header_end]))
            if header["kind"] != self.kind:
                raise StorageError(f"{path}: holds a {header['kind']}, not a {self.kind}")
            if header["version"] > self.version:
                raise StorageError(
                    f"{path}: has format version {header['version']}, and this geoengine reads up "
                    f"to {self.version}; upgrade geoengine"
                )
            data = data[header_end + len(_padding(header_end)) :]
            saved = Saved(
                header["meta"], {n: _view(data, **a) for n, a in header["arrays"].items()}
            )
            for version in range(header["version"], self.version):
                saved = self.upgrades[version](saved)
            return build(saved)


def flatten(**bundles: NamedTuple) -> dict[str, NDArray[Any]]:
    """Name each array of each bundle ``bundle.field``, for `Saved`."""
    return {
        f"{name}.{each}": array
        for name, bundle in bundles.items()
        for each, array in bundle._asdict().items()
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

    `kind` is as `kind_of` gives it, or "model" for any model. A table, a page or a picture is
    taken to be what its suffix says.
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
        is_page = kind == _PAGE and target.suffix.lower() in _PAGE_SUFFIXES
        is_same = kind is None or is_page or not target.stat().st_size
    else:
        is_same = found == kind or (kind == "model" and found not in ("network", _PAGE))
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


def _read(path: PathLike, kind: str) -> memoryview:
    """Return a saved file's bytes, read-only and aligned."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size < _PREFIX.size or file.read(len(_MAGIC)) != _MAGIC:
                raise StorageError(f"{path}: is not a saved geoengine {kind}")
            if isinstance(path, PrivateCopy):
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            room = np.empty(size + _ALIGNMENT, np.uint8)
            data = room[-room.ctypes.data % _ALIGNMENT :][:size].data
            file.seek(0)
            file.readinto(data)
            return data.toreadonly()
    except OSError as error:
        raise StorageError(f"{path}: cannot be read: {error.strerror}") from error


def _view(data: memoryview, dtype: str, shape: list[int], offset: int) -> NDArray[Any]:
    return np.frombuffer(data, np.dtype(dtype), int(np.prod(shape)), offset).reshape(shape)
