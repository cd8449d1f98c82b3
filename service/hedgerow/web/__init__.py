"""The HTTP API, the Prometheus endpoint and the dashboard."""
