"""The ground model and everything that computes on it. This package knows no Prolog."""
