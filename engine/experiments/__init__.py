"""Controlled experiments in the engine: what groups learn from, what is measured, and reports."""
