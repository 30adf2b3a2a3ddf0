"""Models of the reward and of the propensity, fitted to a log."""
