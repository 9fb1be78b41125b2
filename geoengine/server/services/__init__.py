"""The services. Each turns a request into a call of the planner, and its result into a reply.

To add one, write a module that ends with its `Service`, and list it here.
"""

from geoengine.server.services import (
    isochrone,
    match,
    nearest,
    profile,
    route,
    search,
    table,
    tours,
    trip,
)

SERVICES = {
    each.SERVICE.name: each.SERVICE
    for each in (route, table, match, nearest, trip, profile, isochrone, search, tours)
}
