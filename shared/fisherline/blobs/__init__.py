"""The blob store: images, tables, pictures and models, each named by its SHA-256."""
