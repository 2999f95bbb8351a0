"""Lab orders, and the outbox of reports."""
