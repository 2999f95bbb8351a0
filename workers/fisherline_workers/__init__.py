"""Screening: the two pipelines, their statistics, and the runners that execute them."""
