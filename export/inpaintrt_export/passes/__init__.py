"""Exact rewrites of trained layers into forms that run faster."""
