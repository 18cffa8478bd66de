"""Answers as text, tables and pictures."""
