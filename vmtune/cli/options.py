"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def format_option(*formats: str) -> Callable[[F], F]:
    """Passes `output_format`. The first format is the default."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats, case_sensitive=False),
        default=formats[0],
        show_default=True,
        help="The form of the output.",
    )


def combine(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator, listed in help in the order given."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


output_option = click.option("-o", "--output", type=click.Path(), metavar="FILE", help="Write to FILE, not stdout.")

connect_option = click.option(
    "-c", "--connect", metavar="URI", help="The libvirt connection.  [default: LIBVIRT_DEFAULT_URI, or qemu:///system]"
)

host_option = click.option(
    "--host",
    "host_source",
    type=click.Path(readable=False),
    metavar="SOURCE",
    help="The host: a file or folder that describes it, -, a libvirt URI or example:NAME.  [default: this machine]",
)

arch_option = click.option("--arch", metavar="ARCH", help="The host's architecture, where its description lacks it.")
