"""Is this host set up for these guests?"""
