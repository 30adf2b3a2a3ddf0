"""Reads logs and targets for offline evaluation. Start at `sources`."""
