"""Samplers for finite models, which read the weighted model as a density with gradients."""
