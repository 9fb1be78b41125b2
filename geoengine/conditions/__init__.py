"""What makes one moment unlike another: the calendar, rain and its effect, and timed rules."""
