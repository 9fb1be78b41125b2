"""Exact shortest paths over the edge-based graph. Costs are seen as plain arrays."""
