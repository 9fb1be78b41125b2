"""Map matching: GPS fixes become paths on the network, with the time of each node crossing.

The stages, in order: `fixes`, `cleaning`, `keys`, `candidates`, `viterbi` (with `search`),
`placing` and `crossings`. `pipeline` runs them; `batch`, `stream` and `fleet` feed it.
"""
