"""Watched folders. Their files are only ever read."""
