"""Evaluation: its speed beside the Open Bandit Pipeline, and its error rates."""
