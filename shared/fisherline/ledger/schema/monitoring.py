"""What monitors the models."""
