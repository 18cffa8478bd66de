"""Grounds a program one time slice after another, for a filter."""
