"""What the gateway measures. No label holds users' text."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("banditstream_gateway_requests", "Requests answered.", ["route", "status"])
EVENTS = Counter("banditstream_gateway_events", "Events stored.", ["kind"])
STORE_SECONDS = Histogram("banditstream_gateway_store_seconds", "To store one request's events.")
LONG_POLLS = Gauge("banditstream_gateway_long_polls", "Clients that wait for a policy to change.")
CONNECTED = Gauge("banditstream_gateway_connected", "1 while the back end answers.")
BACKLOG = Gauge(
    "banditstream_backlog_offsets", "Input that no worker has committed yet.", ["stage"]
)
CAMPAIGNS = Gauge("banditstream_campaigns", "Campaigns, by their health.", ["health"])
