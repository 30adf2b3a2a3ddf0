"""The statistics: tallies to posteriors to probabilities. No I/O, no clock, seeded."""
