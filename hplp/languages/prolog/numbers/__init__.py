"""Arithmetic on exact and on symbolic numbers."""
