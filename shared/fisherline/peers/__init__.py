"""The other systems that we call, and those that may call us."""
