"""Metrics that are defined once, and what past experiments say of them."""
