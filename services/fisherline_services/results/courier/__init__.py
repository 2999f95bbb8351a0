"""Takes reports out of the outbox, to their destinations."""
