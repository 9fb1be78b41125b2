"""An HTTP service that OSRM's clients can use. It parses, asks the planner, and formats.

`run` starts uvicorn on `app`, which hands each request, once `parsing` has read it into the
types of its options, to one of `services`. These write OSRM's objects with `replies`.
"""
