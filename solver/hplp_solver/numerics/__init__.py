"""Arithmetic that encloses its own rounding. All rounding slack lives here."""
