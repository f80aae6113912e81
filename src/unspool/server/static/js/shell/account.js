// Who the user is to a team server: signing in and out, and the project. And the redaction switch.

import { h } from "../core/dom.js";
import { about, can, choose, currentToken, send, signInOffer, useToken } from "../data/client.js";
import { commandField, storeLine } from "../run/commands.js";
import { badge, button, field, select } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { empty } from "../widgets/states.js";

/** For the top bar. */
export function controls() {
  const { team } = about;
  const projects = team?.projects.map((name) => /** @type {[string, string]} */ ([name, name])) ?? [];
  const project = select(projects, {
    "aria-label": "Project",
    onchange: () => restart("project", project.value, "#/runs"),
  });
  project.value = team?.project ?? "";
  return [
    team && project,
    redactionSwitch(),
    team && button(team.user, account, { icon: "human", quiet: true, title: team.role }),
  ];
}

/**
 * What to show in the place of a page, without a token that works.
 * @param {string} cause
 */
export async function signIn(cause) {
  const offer = await signInOffer();
  if (typeof offer?.sign_in !== "boolean") {
    const advice = [
      "Open the link that ",
      h("code", null, "unspool ui"),
      " printed. It changes each time the server starts.",
    ];
    return empty("link", "This page needs its token", advice);
  }
  const token = h("input", { type: "password", required: true, autocomplete: "off", placeholder: "usp_…" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    useToken(token.value.trim());
    restart("project", "");
  };
  const form = h(
    "form",
    { class: "stack", onsubmit },
    field("Token", token),
    h("button", { type: "submit", class: "button" }, "Use this token"),
  );
  const address = `/auth/login?next=${encodeURIComponent(location.hash)}`;
  const provider = offer.sign_in && button("Sign in", () => location.assign(address), { primary: true });
  return empty("lock", "Who are you?", currentToken() && cause, provider, form);
}

function redactionSwitch() {
  if (!can("originals")) return badge("Redacted", "accent", "Your role sees personal data as pseudonyms");
  return button("Redact", () => restart("redact", about.redacted ? "0" : "1"), {
    icon: "eye",
    quiet: !about.redacted,
    primary: about.redacted,
    role: "switch",
    "aria-checked": String(about.redacted),
    title: "Show personal data as pseudonyms",
  });
}

function account() {
  const signOut = async () => {
    useToken("");
    restart("project", "");
  };
  const revoke = () => send("POST", ["logout"]).then(signOut);
  const withToken = (/** @type {string} */ token) => `${storeLine()} UNSPOOL_TOKEN=${token}`;
  openDialog(`${about.team?.user}, ${about.team?.role}`, () => [
    commandField("For the command line", withToken(currentToken() ?? ""), withToken("…")),
    h("footer", null, button("Revoke this token", revoke), button("Forget it here", signOut, { primary: true })),
  ]);
}

/**
 * The page is loaded anew, so that nothing which it has kept under the other choice can show.
 * @param {"redact" | "project"} name
 * @param {string} value
 */
function restart(name, value, place = location.hash) {
  choose(name, value);
  history.replaceState(null, "", place || "#/");
  location.reload();
}
