"""A grid 600 m across, with a toll street, a cycleway, a roundabout, a low bridge and an island."""

from tests import builders

AWKWARD = '</script><img src=x onerror=document.title=1> "人民南路"'
STREETS = ("South Street", "Second Street", "Third Street", AWKWARD)
AVENUES = ("West Avenue", "Second Avenue", "Third Avenue", "East Avenue")
RUSH = "2024-09-02T08:15"


def network(**options):
    nodes, ways = builders.grid()
    for way, (a, b) in ways.items():
        name = STREETS[a // 10] if b == a + 1 else AVENUES[a % 10 - 1]
        ways[way] = ([a, b], {"name": name, "toll": "yes" * (way == 2003)})
    nodes |= {50: (780, 0), 51: (800, -20), 52: (820, 0), 53: (800, 20)}
    nodes |= {61: (800, -200), 62: (1000, 0), 63: (800, 200), 70: (-300, 0), 71: (-300, 100)}
    ways |= {
        1: ([4, 50], {"name": "South Street"}),
        2: ([50, 51, 52, 53, 50], {"junction": "roundabout"}),
        3: ([51, 61], {"name": "Harbour Road"}),
        4: ([52, 62], {"name": "Airport Road"}),
        5: ([53, 63], {"name": "Park Road"}),
        7: ([34, 63], {"name": "Low Bridge", "maxheight": "3"}),
        8: ([1, 12], {"highway": "cycleway", "name": "Diagonal"}),
        6: ([70, 71], {"name": "Island Lane"}),
    }
    return builders.osm_network(nodes, ways, **options)


def places(*points):
    """Return (x, y) in metres as [lon, lat], to six places."""
    return [[round(degrees, 6) for degrees in builders.lonlat(*point)] for point in points]


def url(service, *points):
    return f"/{service}/v1/driving/" + ";".join(f"{lon},{lat}" for lon, lat in places(*points))
