"""Nightly batches and the studies that they found."""
