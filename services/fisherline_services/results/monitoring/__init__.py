"""Watching the service and its models: metrics, drift and outcomes."""
