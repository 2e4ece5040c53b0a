"""Key-point extractors."""
