"""Runs campaigns in simulated worlds, through the real learner and the real client."""
