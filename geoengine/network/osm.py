"""Read the roads, controls and turn restrictions of an OSM file.

osmium filters the file and writes what is left as OPL, one line an object, without leaving its
C++ side. Splitting those lines is several times quicker than visiting each node from Python.
"""

import ctypes
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import osmium

from geoengine.errors import InputError, StorageError
from geoengine.jit import Floats, Ints
from geoengine.network.osm_xml import deleted_objects
from geoengine.network.ragged import firsts
from geoengine.network.restrictions import Restriction
from geoengine.network.rules import tags
from geoengine.network.ways import Labels, Ways
from geoengine.storage import PathLike

_SUFFIXES = (".pbf", ".osm", ".xml", ".gz", ".bz2")
_MOST_BYTES = 5 * 10**9  # a large country
_BLOCK_WAYS = 10_000  # parsed at once, which bounds the memory
_ESCAPE = re.compile("%([0-9a-f]+)%")
_SQUARES = ("pedestrian", "footway")
_SQUARE = re.compile(f"[T,]highway=(?:{'|'.join(_SQUARES)})(?:,|$)")
_MEMBER_WAY = re.compile(r"[M,]w(-?\d+)@")
_LABEL_TAG = re.compile(
    ",((?:name|ref|junction:name|street:name|is_sidepath:of:name"
    "|destination(?::ref)?(?::forward|:backward)?)=[^,]*)"
)


def read_osm(
    path: PathLike, network_type: str, skipped: Counter[str]
) -> tuple[Ways, list[Restriction]]:
    """Return a file's ways and turn restrictions, counting what is left out in `skipped`."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: expected an OSM file: .osm.pbf, .osm, .osm.gz or .osm.bz2")
    if (size := Path(path).stat().st_size) > _MOST_BYTES:
        raise InputError(
            f"{path}: is {size / 1e9:.0f} GB, and the limit is {_MOST_BYTES / 1e9:g} GB; "
            "cut out your region with `osmium extract`"
        )
    try:
        objects = _read_objects(Path(path), network_type)
        controls = _parse_controls(objects.nodes, network_type)
        ways = _parse_ways(objects.ways, controls, network_type, skipped)
        _locate_new_nodes(Path(path), ways)
    except (OSError, EOFError, RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"{path}: cannot be read as OSM data: {error}") from error
    if objects.squares:
        ways = _with_squares(ways, objects.squares)
    return ways, _parse_restrictions(objects.restrictions, network_type, skipped)


@contextmanager
def scratch_writer(file: osmium.io.File | Path) -> Iterator[osmium.SimpleWriter]:
    """Write OSM data to the temporary folder, reporting a full disk as such."""
    writer = osmium.SimpleWriter(file)
    try:
        yield writer
    finally:
        try:
            writer.close()
        except RuntimeError as error:
            # Never free it: osmium's destructor would try again, and abort the process.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(writer))
            raise StorageError(
                f"{tempfile.gettempdir()}: a scratch file cannot be written; "
                "make room there, or name another folder in TMPDIR"
            ) from error


def open_osm(path: Path) -> osmium.io.File:
    """Return a file for osmium to read, of the format that its name says."""
    suffix = path.suffix.lower()
    packed = suffix if suffix in {".gz", ".bz2"} else ""
    # Absolute, because osmium would hand a name that looks like a URL to curl.
    return osmium.io.File(str(path.resolve()), "pbf" if suffix == ".pbf" else f"osm{packed}")


def read_opl(path: Path, kinds: osmium.osm.osm_entity_bits, *steps: object) -> Iterator[list[str]]:
    """Yield the OPL fields of the objects that pass some of osmium's filters and handlers."""
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "objects.opl"
        output = osmium.io.File(str(text), "opl,add_metadata=false,locations_on_ways=true")
        with scratch_writer(output) as writer, osmium.io.Reader(open_osm(path), kinds) as reader:
            if reader.header().has_multiple_object_versions:
                raise ValueError("it is a history or change file, not a map")
            osmium.apply(reader, *steps, writer)
        with text.open(encoding="utf-8") as file:
            yield from (line[:-1].split(" ") for line in file)


class _Objects(NamedTuple):
    """The OPL text of what a network is made from: tags, and a way's nodes or the members."""

    nodes: dict[int, str]
    ways: dict[int, tuple[str, str]]
    restrictions: list[tuple[str, str]]
    squares: list[list[int]]  # the ways of each one's outline


def _read_objects(path: Path, network_type: str) -> _Objects:
    """Return the objects that bear on a type of network. Repeats count once."""
    kinds, keep, is_driven = osmium.osm, osmium.filter, network_type == "drive"
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    way_keys = keep.KeyFilter("highway", "route", *(() if is_driven else tags.PLACE_KEYS))
    way_keys.enable_for(kinds.WAY)
    wanted = [("type", kind) for kind in tags.RESTRICTION_TYPES]
    wanted += [] if is_driven else [("highway", kind) for kind in _SQUARES]
    relation_keys = keep.TagFilter(*wanted)
    relation_keys.enable_for(kinds.RELATION)

    # Two passes, since some tools write ways before their nodes.
    found = read_opl(path, kinds.NODE, locations, keep.KeyFilter(*tags.NODE_KEYS))
    nodes = {int(key[1:]): text for key, text, *_ in found}
    deleted = set() if path.suffix.lower() == ".pbf" else deleted_objects(path)
    ways, relations = objects = dict[int, tuple[str, str]](), dict[int, tuple[str, str]]()
    for key, text, parts in read_opl(
        path, kinds.WAY | kinds.RELATION, way_keys, relation_keys, locations
    ):
        if key not in deleted:
            objects[key[0] == "r"][int(key[1:])] = text, parts
    restrictions = [each for each in relations.values() if "type=restriction" in each[0]]
    if is_driven:
        return _Objects(nodes, ways, restrictions, [])

    squares = [
        [way] for way, (text, _) in ways.items() if "area=yes" in text and _SQUARE.search(text)
    ]
    polygons = [each for each in relations.values() if "type=multipolygon" in each[0]]
    outlines = [[int(way) for way in _MEMBER_WAY.findall(members)] for _, members in polygons]
    text_of = {way: text for (text, _), its in zip(polygons, outlines, strict=True) for way in its}
    if missing := {way for way in text_of if way > 0 and "highway=" not in ways.get(way, [""])[0]}:
        for key, _, points in read_opl(path, kinds.WAY, keep.IdFilter(missing), locations):
            ways[int(key[1:])] = f"{text_of[int(key[1:])]},area=yes", points
    return _Objects(nodes, ways, restrictions, squares + outlines)


def unescape(text: str) -> str:
    """Return the plain text of an OPL field."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "%" in text else text


def _parse_tags(items: list[str] | tuple[str, ...]) -> dict[str, str]:
    pairs = (item.partition("=") for item in items)
    return {unescape(key): unescape(value) for key, _, value in pairs if value}


def _parse_controls(nodes: dict[int, str], network_type: str) -> dict[int, tags.NodeRules]:
    node_tag = re.compile(f"[T,]((?:{'|'.join(tags.NODE_TAGS)})=[^,]*)")
    read_node = cache(lambda items: tags.read_node(_parse_tags(items), network_type))
    found = ((node, read_node(tuple(node_tag.findall(text)))) for node, text in nodes.items())
    return {node: rules for node, rules in found if rules.control}


def _with_squares(ways: Ways, squares: list[list[int]]) -> Ways:
    """Add paths across the squares whose whole outline is there and that may be walked on."""
    from geoengine.network.squares import cross_squares

    row = {way: row for row, way in enumerate(ways.osm_way_id.tolist())}
    outlines = [[row[way] for way in each] for each in squares if row.keys() >= set(each)]
    # Paths take the rules of the first way, which must not be a street that bounds the square.
    is_area = [("area", "yes") in rules.tags for rules in ways.rules]
    outlines = [sorted(each, key=lambda way: not is_area[way]) for each in outlines]
    return cross_squares(ways, [each for each in outlines if each and is_area[each[0]]])


def _parse_ways(
    lines: dict[int, tuple[str, str]],
    controls: dict[int, tags.NodeRules],
    network_type: str,
    skipped: Counter[str],
) -> Ways:
    way_tag = re.compile(f",((?:{'|'.join(tags.WAY_KEYS[network_type])})[^,]*)")
    read_way = cache(lambda items: tags.read_way(_parse_tags(items), network_type))
    read_labels = cache(lambda items: _read_labels(_parse_tags(items)))
    ids, rules, labels, refs = [], [], [], []
    for way, (text, nodes) in lines.items():
        text = f",{text[1:]}"
        rule = read_way(tuple(way_tag.findall(text)))
        for note in rule.notes:
            skipped[note] += 1
        if (rule.forward.speed_kph or rule.backward.speed_kph) and len(nodes) > 1:
            ids.append(way)
            rules.append(rule)
            labels.append(read_labels(tuple(_LABEL_TAG.findall(text))))
            refs.append(nodes)

    first_point = firsts(np.array([nodes.count("n") for nodes in refs], np.int64))
    label, lon, lat = _parse_refs(refs, first_point)
    noted = np.isin(label, [node for node, rule in controls.items() if rule.notes])
    skipped.update(note for node in np.unique(label[noted]) for note in controls[node].notes)
    osm_way_id = np.array(ids, np.int64)
    return Ways(first_point, label, lon, lat, rules, labels, osm_way_id, controls, network_type)


def _read_labels(given: dict[str, str]) -> Labels:
    if given.keys() <= {"name"}:
        return Labels(given.get("name", ""))

    def destination(side: str) -> str:
        """Return a sign's text. One that names no direction is for the way as it is drawn."""
        suffixes = [f":{side}", ""] if side == "forward" else [f":{side}"]
        lists = (
            next((given[key + suffix] for suffix in suffixes if key + suffix in given), "")
            for key in ("destination:ref", "destination")
        )
        return ": ".join(re.sub(r"\s*;\s*", ", ", each) for each in lists if each)

    keys = ("name", "ref", "street:name", "is_sidepath:of:name")
    name = next((given[key] for key in keys if key in given), "")
    ref, junction = re.sub(r"\s*;\s*", "; ", given.get("ref", "")), given.get("junction:name", "")
    return Labels(name, ref, junction, destination("forward"), destination("backward"))


def _parse_refs(refs: list[str], first_point: Ints) -> tuple[Ints, Floats, Floats]:
    """Parse lists such as ``Nn7x24.9y60.1,n8xy``, where the file lacks node 8."""
    label, lon, lat = (np.empty(first_point[-1], kind) for kind in (np.int64, float, float))
    for start in range(0, len(refs), _BLOCK_WAYS):
        text = ",".join(refs[start : start + _BLOCK_WAYS])
        text = text.translate(str.maketrans("xy", ",,", "Nn")).replace(",,", ",nan,nan")
        numbers = np.fromstring(text, sep=",").reshape(-1, 3)
        rows = slice(first_point[start], first_point[start] + len(numbers))
        label[rows], lon[rows], lat[rows] = numbers.T
    return label, lon, lat


def _locate_new_nodes(path: Path, ways: Ways) -> None:
    """Fill in the nodes that an editor added, whose negative ids osmium's index omits."""
    new = np.flatnonzero(ways.label < 0)
    if len(new):
        nodes = osmium.FileProcessor(open_osm(path), osmium.osm.NODE)
        found = {node.id: (node.lon, node.lat) for node in nodes if node.id < 0}  # type: ignore[union-attr]
        places = [found.get(label, (np.nan, np.nan)) for label in ways.label[new].tolist()]
        ways.lon[new], ways.lat[new] = np.transpose(places)


def _parse_restrictions(
    lines: list[tuple[str, str]], network_type: str, skipped: Counter[str]
) -> list[Restriction]:
    restrictions = []
    for text, members in lines:
        roles = re.findall(r"([nw])(-?\d+)@(from|via|to)(?:,|$)", members)
        ids = [
            [int(ref) for letter, ref, role in roles if letter + role == wanted]
            for wanted in ("wfrom", "nvia", "wvia", "wto")
        ]
        signs, notes = tags.read_restriction(_parse_tags(text[1:].split(",")), network_type)
        restrictions += [Restriction(*sign, *ids) for sign in signs]
        skipped.update(notes)
    return restrictions
