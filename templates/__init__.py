"""Jinja2 templates, shipped as vmtune.templates."""
