"""One module a command. Each registers itself, and imports its machinery only when run."""
