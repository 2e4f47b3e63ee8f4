"""Domain XML: reading any domain, and writing a plan into one."""
