"""Removing whole cases and patients, for `patient erase` and for retention alike."""
