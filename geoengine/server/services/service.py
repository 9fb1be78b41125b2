"""What a service declares. Parsing, limits, threads and the OpenAPI document follow from it."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from msgspec import Struct

from geoengine.errors import InputError, NoRouteError, OffNetworkError
from geoengine.server import replies
from geoengine.server.limits import RefusalError
from geoengine.server.options import Points
from geoengine.server.replies import Json
from geoengine.server.state import ServiceState

FEW_POINTS, SOME_POINTS = 4, 200


class Workload(Enum):
    """Where a request is answered. Small and large jobs have a pool of threads each."""

    QUICK = "on the event loop, as it takes less time than handing it to a thread"
    SMALL = "some milliseconds"
    LARGE = "longer"


def by_points(_state: ServiceState, points: Points, _options: Any) -> Workload:
    """Return the workload of a job that grows with its points."""
    return Workload.SMALL if len(points) <= SOME_POINTS else Workload.LARGE


class Service(NamedTuple):
    """One service, at ``/NAME/v1/PROFILE/COORDINATES``. It takes a POST of JSON too."""

    name: str
    options: type[Struct]  # checks a query or a body; its docstring describes the service
    function: Callable[[ServiceState, Points, Any], Json]
    points: tuple[int, int]  # the fewest and the most; (0, 0) if it takes no coordinates
    reply: Json  # a JSON schema
    workload: Callable[[ServiceState, Points, Any], Workload] = by_points
    no_route: str = "NoRoute"  # the code of a `NoRouteError`
    uses_live: bool = True
    example: Callable[[Points], Json] | None = None  # a body from two places, if it takes none
    fits_a_query: bool = True  # whether its options can be written in a URL

    def answer(self, state: ServiceState, points: Points, options: Any) -> bytes:
        """Return the JSON that answers a request, or raise `RefusalError`."""
        try:
            state.require_client()
            reply = self.function(state, points, options)
            if "live" not in reply:
                reply["live"] = state.live_used(options) if self.uses_live else None
            return replies.to_bytes(reply)
        except RefusalError:
            raise
        except NoRouteError as error:
            raise RefusalError(self.no_route, str(error)) from None
        except InputError as error:
            code = "NoSegment" if isinstance(error, OffNetworkError) else "InvalidValue"
            raise RefusalError(code, str(error)) from None
