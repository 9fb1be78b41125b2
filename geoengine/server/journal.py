"""A write-ahead log of live posts, and the checkpoint that keeps it short."""

import os
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from geoengine.errors import StorageError
from geoengine.storage import FileFormat, Saved

_CHECKPOINT = FileFormat("live state")
_FRAME = struct.Struct("<II")  # a post's length, and its CRC-32
_MOST_POSTS, _MOST_BYTES = 20_000, 8 * 2**20  # in the log: either replays in a second or two


class Post(NamedTuple):
    """One accepted post."""

    version: int
    clock_s: float  # when it came
    kind: str
    body: bytes


class Journal:
    """The live data in a state folder. Use it from one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self._checkpoint, self._path = folder / "live.state", folder / "posts.log"
        self._log = os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0)
        self._posts = self._size = self._synced_size = 0

    @property
    def is_long(self) -> bool:
        """Whether it is time for a checkpoint."""
        return self._posts > _MOST_POSTS or self._size > _MOST_BYTES

    def recover(self, restore: Callable[[Saved], None], apply: Callable[[Post], None]) -> int:
        """Give out the checkpoint and then each later post, and return the last version."""

        def restored(saved: Saved) -> int:
            restore(saved.part("feed"))
            return saved.meta["version"]

        version = _CHECKPOINT.load(self._checkpoint, restored) if self._checkpoint.exists() else 0
        data = self._path.read_bytes()
        while len(data) - self._size >= _FRAME.size:
            length, checksum = _FRAME.unpack_from(data, self._size)
            record = data[self._size + _FRAME.size : self._size + _FRAME.size + length]
            if not record or zlib.crc32(record) != checksum:  # a kill cut it short, unanswered
                break
            post = msgspec.msgpack.decode(record, type=Post)
            if post.version > version:
                apply(post)
                version = post.version
            self._posts, self._size = self._posts + 1, self._size + _FRAME.size + length
        self._cut()
        return version

    @contextmanager
    def recording(self, post: Post) -> Iterator[None]:
        """Write a post to the log, and take it out again if the block refuses it."""
        record = msgspec.msgpack.encode(post)
        framed = memoryview(_FRAME.pack(len(record), zlib.crc32(record)) + record)
        try:
            try:
                written = 0
                while written < len(framed):
                    written += self._log.write(framed[written:])
            except OSError as error:
                raise StorageError(f"the post cannot be stored: {error.strerror}") from None
            yield
        except BaseException:
            self._cut()
            raise
        self._posts, self._size = self._posts + 1, self._size + len(framed)

    def sync(self) -> None:
        """Make the log outlast a loss of power too."""
        if self._synced_size != (size := self._size):
            os.fsync(self._log.fileno())
            self._synced_size = size

    def checkpoint(self, version: int, feed: Saved) -> None:
        """Replace all that is stored by the feed as of one version."""
        _CHECKPOINT.save(self._checkpoint, Saved({"version": version}, {}).nested({"feed": feed}))
        self._posts = self._size = 0
        self._cut()

    def _cut(self) -> None:
        self._log.truncate(self._size)
        self._log.seek(self._size)
