"""Guidance: the geometry of a route's legs, its manoeuvres, and turn-by-turn directions."""
