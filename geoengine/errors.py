"""The one family of errors. Each message is one line that names the input and the cause."""


class GeoEngineError(Exception):
    """Base class of every error that geoengine raises on purpose."""


class InputError(GeoEngineError, ValueError):
    """A file, table, row or option cannot be used as given."""


class OffNetworkError(InputError):
    """A position lies too far from any road."""


class NoRouteError(GeoEngineError):
    """No legal path joins two places."""


class StorageError(GeoEngineError):
    """A saved file cannot be read, or an output cannot be written safely."""
