"""Road detectors: one table of readings, and the models that repair, forecast and classify it.

`table.Detectors` lays readings on a `panel.Panel`, flags faults and attaches sites to the roads.
`usual` and `neighbours` make the closed-form `prior`, from which `features` builds the inputs of
`ru_net` (for `repair`) and `knn_lstm` (for `forecast`). `state` classifies, `monitor` runs all
three at one moment, and `live` turns that into link costs.
"""
