"""The distributions, each declared once."""
