"""Benchmarks beside other engines. Run ``python -m benchmarks`` for the topics."""
