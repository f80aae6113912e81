"""The option that `test`, `metrics`, `canary` and `why` share."""

import click

cluster_option = click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
