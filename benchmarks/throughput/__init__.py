"""The worker beside other stream processors, on one broker and the same events."""
