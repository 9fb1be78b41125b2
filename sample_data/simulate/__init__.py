"""Simulate the sample traffic with SUMO. Run it as ``python -m sample_data.simulate``."""
