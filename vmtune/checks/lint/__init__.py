"""What will not start, and what will be slow: domains checked against a host and each other."""
