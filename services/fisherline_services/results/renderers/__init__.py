"""Pure functions from a verdict to the report that a destination reads."""
