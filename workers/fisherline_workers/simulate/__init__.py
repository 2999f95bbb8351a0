"""Simulated inputs for the demo, the canary and the tests, always marked as simulated."""
