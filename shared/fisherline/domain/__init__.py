"""Cases, verdicts and the rules between them. No I/O."""
