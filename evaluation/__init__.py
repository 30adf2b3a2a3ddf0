"""Estimators, experiment statistics and simulated worlds."""
