"""Exact shortest paths over the turn graph. Costs are seen as plain arrays."""
