"""The ``geoengine`` command: thin shells over the public API, one module a topic."""
