"""The stages: plain code from a batch and a table to writes and outputs."""
