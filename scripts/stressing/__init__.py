"""Boots guests, injects faults, and checks what vmtune says and what it leaves."""
