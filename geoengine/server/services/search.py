"""Place search: streets, junctions, addresses and named places, from a typed text."""

from typing import Annotated

from msgspec import Meta, Struct

from geoengine.network.search import MOST_CHARACTERS
from geoengine.server import schemas
from geoengine.server.options import Points, about
from geoengine.server.replies import Json
from geoengine.server.services.service import Service
from geoengine.server.state import ServiceState

_RIVALS = 10  # results that are looked at, to tell whether the first is clear


class SearchOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The places that fit a text, best first. `is_clear` says that the first is surely meant."""

    q: Annotated[
        Annotated[str, Meta(max_length=MOST_CHARACTERS)],
        about("A street, junction, address, name or position.", "Main Street 12"),
    ]
    count: Annotated[Annotated[int, Meta(ge=1, le=100)], about("The most results.")] = 10


def search(state: ServiceState, _points: Points, options: SearchOptions) -> Json:
    """Find places by name."""
    geocoder = state.planner.network.geocoder
    found = geocoder.search(options.q, max(options.count, _RIVALS))
    results = [
        {
            "name": each.name, "kind": each.kind, "location": (each.lon, each.lat),
            "locality": each.locality, "score": each.score,
        }
        for each in found[: options.count]
    ]  # fmt: skip
    return {"code": "Ok", "results": results, "is_clear": not geocoder.question(options.q, found)}


_RESULT = dict.fromkeys(("name", "kind", "locality"), schemas.TEXT) | {
    "location": schemas.array({"type": "number"}),
    "score": schemas.AMOUNT,
}
SERVICE = Service(
    "search", SearchOptions, search, points=(0, 0), uses_live=False,
    example=lambda places: {"q": "{}, {}".format(*places[0])},
    reply=schemas.ok(
        {"results": schemas.array(schemas.record(_RESULT)), "is_clear": {"type": "boolean"}}
    ),
)  # fmt: skip
