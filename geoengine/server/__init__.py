"""An HTTP service that OSRM's clients can use. It parses, asks the planner, and formats.

`run` starts the `coordinator`, which owns the files and the live data (`publisher`, `journal`), and
the workers, each with a `replica` of them. A worker's `app` hands each request, once `parsing` has
read it, to one of `services`. These write OSRM's objects with `replies`.
"""
