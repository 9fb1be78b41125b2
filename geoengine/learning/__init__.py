"""What every learned model shares: the training loop, metrics, and splits by time."""
