"""Times every door but the worker on Kafka, on a small input and on one ten times as large."""
