"""How a process shows its state: logs, metrics and health checks."""
