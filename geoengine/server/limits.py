"""The limits on one request, and how a request is refused."""

from geoengine.errors import InputError

MOST_URL_BYTES = 65_000  # the HTTP parser takes 65,535
MOST_BODY_BYTES = 16 * 2**20
MOST_CELLS = 4_000_000
MOST_TIMED_SOURCES = 2000  # by the clock, each source is a search of its own
MOST_ETA_CELLS = 40_000
MOST_TRACE_KM = 10_000  # straight from fix to fix
MOST_LINKS = 200_000  # in a route with steps or annotations
MOST_ALTERNATIVES = 3
MOST_NEAREST = 1000
MOST_LIVE_ROWS = 100_000
PATIENCE_S = 10  # with a client that sends nothing, or reads nothing
MOST_WAITING = 512  # jobs for one pool of threads; more are told to come back


class RefusalError(InputError):
    """A request that is answered with one of OSRM's error codes, and perhaps with a header."""

    def __init__(
        self, code: str, message: str, *, status: int = 400, header: tuple[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.header = code, status, header


def at_most(count: int, most: int, what: str) -> None:
    """Refuse a request that holds too many of something."""
    if count > most:
        raise RefusalError("TooBig", f"{count:,} {what} are over the limit of {most:,}")
