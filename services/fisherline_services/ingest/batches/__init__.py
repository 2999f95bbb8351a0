"""Batches: the studies of a day, found in the PACS and pulled from it."""
