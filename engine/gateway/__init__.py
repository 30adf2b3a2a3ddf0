"""The HTTP gateway: policies out, events in, and the dashboard."""
