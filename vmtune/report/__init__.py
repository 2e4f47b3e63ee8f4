"""Hosts, findings and results rendered for people and programs."""
