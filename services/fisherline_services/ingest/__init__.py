"""Everything that brings inputs in, and the dispatch of their runs."""
