"""What OSM XML can say that osmium passes over: deletions, and a download that broke off."""

import bz2
import gzip
import re
from pathlib import Path
from typing import Any

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_DELETED = re.compile(rb"<(w|r)(?:ay|elation)(\s[^>]*\b(?:action=.delete|visible=.false)[^>]*)>")
_ID = re.compile(rb"\sid=.(-?\d+)")
_FAILURE = re.compile(rb"<remark>\s*(runtime error[^<]*)")
_BLOCK_BYTES = 1 << 24


def deleted_objects(path: Path) -> set[str]:
    """Return the ways and relations, such as ``w7``, that an editor marked as deleted.

    Raises ValueError for a reply that Overpass cut short, which is still well-formed XML.
    """
    deleted: set[str] = set()
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            if b"<remark>" in block and (failure := _FAILURE.search(block)):
                raise ValueError(f"it is incomplete: {failure[1].decode(errors='replace'):.100}")
            if b"delete" in block or b"false" in block:
                found = _DELETED.findall(block)
                deleted |= {(kind + n).decode() for kind, text in found for n in _ID.findall(text)}
    return deleted
