"""What OpenStreetMap tags allow each vehicle, and at what speed. docs/networks.md states it."""
