"""Charts drawn with Matplotlib, as SVG that takes its colours from the page."""
