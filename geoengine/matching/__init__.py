"""HMM map matching (Newson and Krumm): GPS fixes become paths, with the time of each crossing.

The stages: `fixes`, `cleaning`, `observations`, `candidates`, `viterbi` (with `transitions`),
`paths`, `projection` and `crossings`. `pipeline` runs them for `batch`, `stream` and `fleet`.
"""
