"""The places where a host side runs: this machine, or another over SSH."""
