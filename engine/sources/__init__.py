"""Topics that a team already has: their formats, and how their fields map to events."""
