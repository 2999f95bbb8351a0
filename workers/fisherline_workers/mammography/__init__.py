"""Finding masses in mammograms."""
