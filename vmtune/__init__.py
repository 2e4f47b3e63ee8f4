"""Tune libvirt guests for their host, and measure what that is worth."""

import logging

# A library stays silent unless its caller asks for the log.
logging.getLogger(__name__).addHandler(logging.NullHandler())
