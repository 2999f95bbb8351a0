"""Looking after what a site stores: retention, verification, backup and restore."""
