"""Tabled resolution that builds the condition under which each answer holds."""
