"""vmtune report: render saved results."""

import click

from vmtune.cli.gating import Reporting, report_options
from vmtune.cli.options import output_option
from vmtune.measure.storage import load_results


@click.command()
@click.argument("path")
@output_option
@report_options
def command(path: str, output: str | None, reporting: Reporting) -> None:
    """Render saved results."""
    reporting.finish(load_results(path), output)
