"""Results that were written earlier."""
