"""An online particle filter. Each step has a graph of its own, so nothing old piles up."""
