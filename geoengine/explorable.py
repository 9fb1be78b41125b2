"""The `explore` method that every result shares, and its options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

if TYPE_CHECKING:
    import folium


class MapOptions(TypedDict, total=False):
    """The options that every map takes. See `geoengine.explore`."""

    m: folium.Map | None
    title: str | None
    subtitle: str | None
    note: str | None
    tiles: str | None
    attr: str | None


class LayerOptions(TypedDict, total=False):
    """The options that only some results take, `column` aside. docs/maps.md says which."""

    slider: str | Sequence[str] | None
    size: str | None
    tooltip: Sequence[str] | None
    breaks: Sequence[float] | None
    unit: str | None
    colour: str | None
    opacity: float | None
    network: Explorable | None
    compare: Explorable | Sequence[Explorable] | Mapping[str, Explorable] | None
    origin: object
    day: str | None
    time: str | None
    rain_mm_h: float | None
    vehicle_id: object
    trip_id: object
    max_fixes: int


class ExploreOptions(MapOptions, LayerOptions, total=False):
    """Every option of `Explorable.explore`."""


class Explorable:
    """A result that can be drawn on a map."""

    __slots__ = ()

    def explore(
        self, column: str | Sequence[str] | None = None, **options: Unpack[ExploreOptions]
    ) -> folium.Map:
        """Return a folium map of this result. Pass ``m=`` to draw on an earlier map.

        docs/maps.md lists the options of each kind of result.
        """
        from geoengine.maps.explore import explore

        return explore(self, column=column, **options)
