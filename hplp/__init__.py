"""Probabilistic logic programs with guaranteed bounds."""
