"""Road detectors: one table of readings, and the models that repair, forecast and classify it.

`table.Detectors` lays readings on a `panel.Panel`, flags faults and attaches sites to the roads.
`usual` and `neighbours` are the closed-form estimates that `context` turns into the inputs of
`repair` and `forecast`. `state` classifies, `monitor` runs all three at one moment, and `live`
turns that into link costs.
"""
