"""What makes one moment unlike another: the calendar, and rain with its effect."""
