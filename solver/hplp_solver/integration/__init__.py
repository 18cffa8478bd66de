"""From plans to numbers, over arrays of cells."""
