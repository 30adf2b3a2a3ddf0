"""Joins outcomes to impressions, a batch at a time. No I/O and no clock of its own."""
