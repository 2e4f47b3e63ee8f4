"""The rules of verify. Each takes a RunningGuest."""
