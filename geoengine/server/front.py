"""The front page: a planner on the maps' own roads, in one file that needs no internet."""

from importlib.resources import files

from geoengine.network.network import Network

_MAP_SCRIPTS = ("data.js", "canvas.js", "panel.js", "page.js")
_OWN_SCRIPTS = ("trip.js", "form.js", "answer.js", "overlay.js", "planner.js")


def page(network: Network) -> str:
    """Return the page for a network."""
    from geoengine.maps.packing import to_script
    from geoengine.maps.roads import background

    content = {
        "backgrounds": [background(network, network.bounds)],
        "tabs": [{"name": "", "bounds": network.bounds, "scenes": []}],
        "timezone": network.timezone,
    }
    styles = [_asset("maps", "leaflet/leaflet.css"), _asset("maps", "page.css")]
    scripts = [_asset("maps", name) for name in _MAP_SCRIPTS]
    scripts += [_asset("server", name) for name in _OWN_SCRIPTS]
    styles.append(_asset("server", "planner.css"))
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>geoengine planner</title>',
            '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">',
            f"<!-- Leaflet: {_asset('maps', 'leaflet/LICENSE')} -->",
            "<style>", *styles, '</style><div id="map"></div>',
            f"<script>{_asset('maps', 'leaflet/leaflet.js')}</script>",
            "<script>(() => {", *scripts, f"startPlanner({to_script(content)});", "})();</script>",
        ]
    )  # fmt: skip


def _asset(package: str, name: str) -> str:
    return files(f"geoengine.{package}").joinpath("assets", name).read_text(encoding="utf-8")
