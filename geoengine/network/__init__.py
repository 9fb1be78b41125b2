"""OSM and other lines become links, nodes, turns and an R-tree, with a saved form."""
