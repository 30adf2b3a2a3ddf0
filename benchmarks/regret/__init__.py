"""The default policy beside other bandit libraries, in simulated worlds."""
