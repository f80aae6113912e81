// The frame around every page: it takes the token from the link, and shows the page that the fragment names.

import { fill, h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { bindKey } from "../core/keys.js";
import { succession } from "../core/lifetime.js";
import { registry } from "../core/registry.js";
import { currentRoute, go, link, onRoute } from "../core/router.js";
import { ApiError, about, choose, connect, exportedRun, isAvailable, useToken } from "../data/client.js";
import { badge, iconButton } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { empty, failure, loading, show } from "../widgets/states.js";
import { controls, signIn } from "./account.js";
import { showHelp } from "./help.js";
import { switchTheme } from "./theme.js";

/** @import { Page } from "../core/registry.js" */

const nextPage = succession(new AbortController().signal);
const main = h("main", { class: "pane" }, loading());
const menu = h("nav", { "aria-label": "Pages" });
const place = h("span", { class: "faint clip store" });
const account = h("div", { class: "row" });
let shown = "";
let connected = false;

export function start() {
  const brand = h("a", { class: "brand", href: home() }, icon("spool"), "unspool");
  const theme = iconButton("theme", "Switch between light and dark", switchTheme);
  const help = iconButton("help", "Keyboard shortcuts", showHelp);
  fill(document.body, h("header", { class: "top-bar" }, brand, menu, place, account, theme, help), main);
  bindKey(["?"], "Show these shortcuts", showHelp);
  bindKey(["t"], "Switch between light and dark", switchTheme);
  if (!exportedRun) bindKey(["r"], "Go to the runs", () => go(home()));
  onRoute(arrive);
  arrive();
}

function home() {
  return link(["runs", exportedRun]);
}

async function arrive() {
  if (takeToken() || !connected) {
    try {
      await connect();
    } catch (error) {
      nextPage();
      [shown, connected] = ["", false];
      const isUnknown = error instanceof ApiError && error.code === "unauthorized";
      fill(main, isUnknown ? await signIn(sentence(error.message)) : failure(error, arrive));
      return;
    }
    connected = true;
    fill(place, exportedRun ? badge("Exported file, read-only") : about.store);
    fill(account, !exportedRun && controls());
  }
  showPage();
}

/** Out of the address and the history, so that a copied link does not give the right to run code. */
function takeToken() {
  const { parts, query } = currentRoute();
  const token = query.get("token") ?? new URLSearchParams(location.search).get("token");
  if (!token) return false;
  useToken(token);
  choose("project", "");
  query.delete("token");
  history.replaceState(null, "", location.pathname + link(parts, Object.fromEntries(query)));
  return true;
}

function showPage() {
  const route = currentRoute();
  if (route.parts.length === 0) return go(home(), { replace: true });
  const pages = registry.pages.filter(isAvailable);
  const page = pages.find((each) => match(each, route.parts));
  const params = (page && match(page, route.parts)) ?? {};
  const key = page?.followsRoute ? JSON.stringify([page.path, params]) : location.hash;
  if (key === shown && page?.followsRoute) return;
  shown = key;
  const entry = (/** @type {Page} */ { path, title }) =>
    h("a", { href: `#/${path}`, "aria-current": path === route.parts[0] ? "page" : null }, title);
  fill(menu, pages.filter((each) => each.inMenu).map(entry));
  document.title = `${page?.title ?? "No such page"} · Unspool`;
  const signal = nextPage();
  show(fill(main), signal, () => (page ? page.render({ ...route, params }, signal) : lost()));
}

/**
 * @param {Page} page
 * @param {string[]} parts
 */
function match(page, parts) {
  const pattern = page.path.split("/");
  const isOpen = pattern.at(-1) === "*" && pattern.pop();
  if (isOpen ? parts.length < pattern.length : parts.length !== pattern.length) return null;
  /** @type {Record<string, string>} */
  const params = {};
  for (const [at, piece] of pattern.entries()) {
    if (piece.startsWith(":")) params[piece.slice(1)] = parts[at] ?? "";
    else if (piece !== parts[at]) return null;
  }
  return params;
}

function lost() {
  return empty("search", "There is no such page", h("a", { href: home() }, "Back to the start"));
}
