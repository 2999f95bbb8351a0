"""From nuclei to a specimen's verdict."""
