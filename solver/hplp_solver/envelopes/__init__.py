"""Proved envelopes, which give certain bounds in any dimension and bound the weights of samples."""
