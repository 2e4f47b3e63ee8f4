"""Planning: from a host and a profile to every tuning decision for each guest."""
