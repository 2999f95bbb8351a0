"""The ingest and results services, and the command line."""
