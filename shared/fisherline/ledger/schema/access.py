"""Sign-ins and the audit."""
