"""Which role may use which route. A route that is not named here is refused to everybody."""

from __future__ import annotations

from fastapi import Request

from unspool.server.problems import RefusedError
from unspool.server.team.callers import ABILITIES, caller_of

PUBLIC = "public"

_ROUTES = {
    PUBLIC: "health monitoring index styles script asset sign_in_offer begin_sign_in finish_sign_in",
    "ask": "about sign_out",
    "upload": "put_file take_spans",
    "read": (
        "list_runs search_runs list_conversations get_run get_timeline get_report get_branches get_decisions"
        " get_lineage get_diff list_steps get_step get_image get_raw list_matches get_why get_graph get_incident"
        " list_metrics list_canaries get_file get_version list_run_holds note_export"
    ),
    "annotate": "write_incident reopen_incident withdraw_incident add_notes keep_result",
    "audit": "get_packet get_access",
    "hold": "list_holds place_hold release_hold",
    "administer": "delete_runs prune_runs erase_user replace_keys list_tokens create_token revoke_token",
}
NEEDS = {route: ability for ability, routes in _ROUTES.items() for route in routes.split()}


async def enforce(request: Request) -> None:
    needed = NEEDS.get(request.scope["route"].name)
    if needed == PUBLIC:
        return
    role = caller_of(request).right.role
    if needed not in ABILITIES[role]:
        roles = ", ".join(each for each, abilities in ABILITIES.items() if needed in abilities)
        able = " or ".join(roles.rsplit(", ", 1))
        way_out = f"ask an admin for a token with the role {able}" if able else "it has no rule, so report this"
        raise RefusedError(403, "forbidden", f"the role {role} may not use this route; {way_out}")
