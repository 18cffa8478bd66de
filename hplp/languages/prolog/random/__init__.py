"""Random variables: their declarations, their distributions and their values."""
