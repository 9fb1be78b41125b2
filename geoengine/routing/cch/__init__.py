"""Customisable contraction hierarchies (CCH): customisation, query, RPHAST and range query."""
