"""Text to terms, and terms to text."""
