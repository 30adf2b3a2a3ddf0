"""Events: their format, and their way from bytes to rows."""
