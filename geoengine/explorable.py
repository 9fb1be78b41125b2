"""The `explore` method that every result shares."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import folium


class Explorable:
    """A result that can be drawn on a map."""

    __slots__ = ()

    def explore(self, **options: Any) -> "folium.Map":
        """Return a folium map of this result. Pass ``m=`` to draw on an earlier map.

        docs/maps.md lists the options of each kind of result.
        """
        from geoengine.maps.explore import explore

        return explore(self, **options)
