"""`unspool tokens`: who may use a team server. It works on the server's store, or through it as an admin."""

from __future__ import annotations

from urllib.parse import quote

import click

from unspool.archives import tokens
from unspool.archives.backend import Viewer, open_backend
from unspool.archives.grants import DEFAULT_PROJECT, ROLES, Grant, Right
from unspool.cli import output
from unspool.store.access_log import current_user
from unspool.store.folder import chosen_store
from unspool.store.remote.client import Server


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Create, list and revoke the tokens of a team server. With no command, list them.

    \b
    Examples:
      unspool tokens create shop-hosts --role recorder --project shop --expires 1y
      unspool tokens create on-call --role engineer --project shop --scope clinic
      unspool tokens revoke 3f9c21ab04de
    """
    if not context.invoked_subcommand:
        context.invoke(list_)


@command.command()
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), required=True)
@click.option("--project", metavar="NAME", help="By default `default`, or on a server your own. '*' is every project.")
@click.option("--scope", "scopes", multiple=True, metavar="NAME", help="A scope whose runs it may see. '*' is all.")
@click.option("--expires", default=tokens.USUAL_LIFE, metavar="TIME", help=f"By default {tokens.USUAL_LIFE}.")
@output.json_option
def create(name: str, role: str, project: str | None, scopes: tuple[str, ...], expires: str, as_json: bool) -> None:
    """Print a new token for NAME, which is what the access log calls its holder. It is not shown again."""
    if server := _server():
        order = {"name": name, "role": role, "project": project, "scopes": scopes, "expires": expires}
        issued = server.call("POST", "/tokens", order)
        grant, token = Grant.from_json(issued["grant"]), issued["token"]
    else:
        right = Right(project=project or DEFAULT_PROJECT, role=role, scopes=list(scopes))
        with open_backend() as backend:
            grant, token = tokens.issue(backend, name, right, expires, Viewer(name=current_user()))
    if as_json:
        output.print_json({"grant": grant.to_json(), "token": token})
    else:
        click.echo(token)
        until = output.local_time(grant.expires, "%Y-%m-%d %H:%M")
        output.say(f"made the token {grant.id}, good until {until}; give it in UNSPOOL_TOKEN")


@command.command("list")
@output.json_option
def list_(as_json: bool) -> None:
    """Show the tokens, also those that have expired or were revoked."""
    if server := _server():
        grants = list(map(Grant.from_json, server.call("GET", "/tokens")))
    else:
        with open_backend() as backend:
            grants = backend.grants()
    if as_json:
        output.print_json([grant.to_json() for grant in grants])
    elif grants:
        _print_table(grants)
    else:
        output.say("there are no tokens; make one with `unspool tokens create NAME --role ROLE`")


@command.command()
@click.argument("token_id", metavar="ID")
@output.json_option
def revoke(token_id: str, as_json: bool) -> None:
    """Refuse a token from now on. ID is from the list; the token itself will do, too."""
    token_id = token_id.removeprefix("usp_").partition("_")[0]
    if server := _server():
        grant = Grant.from_json(server.call("DELETE", f"/tokens/{quote(token_id, '')}"))
    else:
        with open_backend() as backend:
            grant = tokens.revoke(backend, token_id, Viewer(name=current_user()))
    if as_json:
        output.print_json(grant.to_json())
    else:
        output.say(f"revoked the token of {grant.name}")


def _server() -> Server | None:
    return Server(store) if (store := chosen_store()).startswith(("http://", "https://")) else None


def _print_table(grants: list[Grant]) -> None:
    from unspool.cli.screen import Screen, piece

    def rights(grant: Grant) -> str:
        return "; ".join(
            f"{each.role} in {each.project}" + f" ({', '.join(each.scopes)})" * bool(each.scopes)
            for each in grant.rights
        )

    def end(grant: Grant) -> str:
        return (
            "revoked"
            if grant.revoked
            else output.local_time(grant.expires, "%Y-%m-%d")
            if grant.is_valid
            else "expired"
        )

    rows = [[piece(each.id, "bold"), piece(each.name), piece(end(each)), piece(rights(each))] for each in grants]
    Screen().table(("id", "holder", "until", "role"), rows)
