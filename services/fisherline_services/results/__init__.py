"""Everything that takes verdicts out: API, pages, metrics, reports and deliveries."""
