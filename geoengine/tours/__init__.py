"""Vehicle routing with time windows, by the clock. PyVRP orders the stops."""
