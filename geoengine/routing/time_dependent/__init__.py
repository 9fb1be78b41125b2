"""Time-dependent shortest paths: Dijkstra's algorithm, and A* with CH-Potentials."""
