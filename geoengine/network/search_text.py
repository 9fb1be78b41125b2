"""Address parsing: the ways in which a typed text can be read. The geocoder tries them all."""

import re
from collections.abc import Container, Iterator, Sequence
from functools import cache
from importlib import resources

from geoengine.network.name_matching import compact, words

_MOST_TRIES = 3  # of the numbers in a text, and of the words that may mean "and"

_ANGLE = (
    r"([NSEW])?\s*([-+]?\d{1,3}(?:\.\d+)?)"
    r"(?:\s*°(?:\s*(\d\d?(?:\.\d+)?)\s*['\u2032](?:\s*(\d\d?(?:\.\d+)?)\s*[\"'\u2032]+)?)?)?"
    r"(?(%d)|\s*([NSEW])?)"  # a letter after it, unless that group has one before
)
_POSITION = re.compile(rf"(?i)[(\[]?\s*{_ANGLE % 1}\s*[,;\s]\s*{_ANGLE % 6}\s*[)\]]?")
_NUMBER_FIRST = re.compile(r"(\d{1,5}[a-z]?(?:[-/]\d{1,4})?)[\s,]+(.+)", re.IGNORECASE)
_NUMBER_LAST = re.compile(
    r"(?<=[^\da-z])(?:n[or]?\.?o?\s*|#)?"
    r"(\d{1,5}(?:\s?[a-z]\b)?(?:\s?[-/]\s?\d{1,4}[a-z]?)?)号?(?![\da-z])",
    re.IGNORECASE,
)
_NUMBER_ALONE = re.compile(r"\s*(n[or]?\.?o?\s*|#)?\d{1,3}\s?[a-z]?\s*", re.IGNORECASE)
_CORNER = re.compile(r"^(the )?(corner|junction|intersection) of |(交叉口|路口)$", re.IGNORECASE)
_AND = re.compile(r"[&/@+\u00d7与和]|\s(?:and|at|x|e|y|et|und|ja|com|con)\s", re.IGNORECASE)


def positions(text: str) -> list[tuple[float, float]]:
    """Return each (lon, lat) that two angles may mean. Compass letters settle their order.

    >>> positions("60.5, 124.5"), positions("8°30'W 41°N")
    ([(124.5, 60.5)], [(-8.5, 41.0)])
    """
    if not (found := _POSITION.fullmatch(text)):
        return []
    (first, letter), (second, other) = _angle(*found.groups("")[:5]), _angle(*found.groups("")[5:])
    orders = []
    if letter not in ("N", "S") and other not in ("E", "W"):
        orders.append((first, second))
    if letter not in ("E", "W") and other not in ("N", "S"):
        orders.append((second, first))
    return [(lon, lat) for lon, lat in orders if abs(lon) <= 180 and abs(lat) <= 90]


def _angle(before: str, degrees: str, minutes: str, seconds: str, after: str) -> tuple[float, str]:
    letter = (before or after).upper()
    size = abs(float(degrees)) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
    return -size if degrees[0] == "-" or letter in ("S", "W") else size, letter


def subjects(text: str, known: Container[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield what is sought, with the towns and postcodes after it. The map has those `known`."""
    first, *others = text.split(",")
    if others:
        yield text, []
    if others and _NUMBER_ALONE.fullmatch(others[0]):
        return
    yield first, _areas(others, known)
    typed = first.split()
    for cut in range(max(len(typed) - 3, 1), len(typed)):
        if compact(area := " ".join(typed[cut:])) in known:
            yield " ".join(typed[:cut]), _areas([area, *others], known)


def addresses(text: str, known: Container[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield a street and a house number, with the towns and postcodes after them."""
    if first := _NUMBER_FIRST.fullmatch(text):
        for street, areas in subjects(first[2], known):
            yield street, first[1], areas
    for number in list(_NUMBER_LAST.finditer(text))[:_MOST_TRIES]:
        # What stands before the street, such as a firm's name, says nothing of where it is.
        street = text[: number.start()].rstrip(", ").rpartition(",")[2]
        yield street, number[1], _areas(text[number.end() :].split(","), known)


def street_pairs(text: str) -> list[tuple[str, str]]:
    """Return the two streets of a junction."""
    text = _CORNER.sub("", text)
    return [(text[: at.start()], text[at.end() :]) for at in _AND.finditer(text)][:_MOST_TRIES]


def _areas(parts: Sequence[str], known: Container[str]) -> list[str]:
    """Return towns and postcodes in `compact` form, parting those that stand together."""
    areas = []
    for part in parts:
        postcode, town = "".join(re.findall(r"\d+", part)), re.sub(r"\S*\d\S*|\b\w\b", "", part)
        areas += [compact(part)] if compact(part) in known else [postcode, compact(town)]
    return [area for area in areas if area]


def may_be_town(area: str) -> bool:
    """Say whether an area is not a postcode, the code of a state, or a country."""
    return len(area) > 3 and area.isalpha() and area not in _countries()


@cache
def _countries() -> set[str]:
    listing = resources.files("tzdata.zoneinfo").joinpath("iso3166.tab").read_text("utf-8")
    return {compact(name) for name in re.findall(r"(?m)^\w\w\t([^(\n]+)", listing)}


def house_fit(typed: str, house: str) -> float:
    """Return 1 for the same number, 0.9 for 12 in 12a or 10-14, and less the farther it is."""
    if words(typed) == words(house):
        return 1.0
    wanted = int(re.findall(r"\d+", typed)[0])
    numbers = [int(each) for each in re.findall(r"(?<![a-zA-Z] )(?<![\w/])\d{1,6}", house)]
    if not numbers:
        return 0.0
    is_span = "-" in house and numbers[0] < wanted < numbers[-1] and (wanted - numbers[0]) % 2 == 0
    if wanted in numbers or is_span:
        return 0.9
    return 0.65 + 0.1 / (1 + min(abs(wanted - each) for each in numbers) / 10)
