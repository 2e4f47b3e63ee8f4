"""Is a running guest placed as its XML says?"""
