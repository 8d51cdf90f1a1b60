"""Healing under pytest."""
