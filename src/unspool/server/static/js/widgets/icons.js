// Line icons on a grid of 16.

import { svg } from "../core/dom.js";

/** @type {Record<string, string>} */
const PATHS = {
  spool: "M3 2.5h10M3 13.5h10M5 2.5v11M11 2.5v11M5 6.5l6-1.5M5 9l6-1.5M5 11.5l6-1.5c2-.5 3.5 0 4 1.5",
  model: "M8 2c.6 3.6 2.4 5.4 6 6-3.6.6-5.4 2.4-6 6-.6-3.6-2.4-5.4-6-6 3.6-.6 5.4-2.4 6-6z",
  tool: "M6 2.5c-3 0 0 5.5-3.5 5.5C6 8 3 13.5 6 13.5M10 2.5c3 0 0 5.5 3.5 5.5C10 8 13 13.5 10 13.5",
  http: "M2.5 5.5h11L11 3M13.5 10.5h-11L5 13",
  command: "M3 4l4 4-4 4M8.5 12H13",
  memory: "M3 4c0-2.2 10-2.2 10 0v8c0 2.2-10 2.2-10 0zM3 4c0 2.2 10 2.2 10 0M3 8c0 2.2 10 2.2 10 0",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.3 10.3l3.4 3.4",
  human: "M8 2.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5zM3 13.5c.5-4.7 9.5-4.7 10 0",
  other: "M8 4.5a3.5 3.5 0 100 7 3.5 3.5 0 000-7z",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  check: "M3 8.5l3.5 3.5L13 4.5",
  warning: "M8 2.2l6.2 11.3H1.8zM8 6.5v3M8 11.5v.1",
  info: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 7.5V11M8 5.2v.1",
  help: "M8 1.8a6.2 6.2 0 100 12.4A6.2 6.2 0 008 1.8zM6.2 6.4C6.2 4 10 4.2 9.8 6.4 9.7 7.7 8 7.6 8 9.2M8 11.3v.1",
  theme: "M13.5 9.5A5.8 5.8 0 116.5 2.5a5 5 0 007 7z",
  copy: "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
  link: "M6.5 9.5l3-3M7 4.5l1-1c3-3 7.5 1.5 4.5 4.5l-1 1M9 11.5l-1 1c-3 3-7.5-1.5-4.5-4.5l1-1",
  download: "M8 2.5v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  play: "M5 3l8 5-8 5z",
  rewind: "M2.5 3v3.5H6M2.8 6.3A5.5 5.5 0 113 10.3",
  fork: "M4.5 2.5v11M4.5 11c0-4 7.5-2 7.5-6.5M10 5.5l2-2.5 2 2.5",
  flag: "M3.5 14V2.5h9l-2 3 2 3h-9",
  chat: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  image: "M2.5 3h11v10h-11zM2.5 11l3.5-3.5 5.5 5.5M10.5 6v.1",
  lock: "M3.5 7.5h9v6h-9zM5.5 7.5V5c0-3.3 5-3.3 5 0v2.5",
  eye: "M1.5 8c3-6 10-6 13 0-3 6-10 6-13 0zM8 6.3a1.7 1.7 0 100 3.4 1.7 1.7 0 000-3.4z",
};

/** The kinds of step that have a colour and an icon, and which others look like them. */
const FAMILIES = new Map(
  Object.entries({
    model: ["model"],
    tool: ["tool", "mcp", "effect", "job"],
    http: ["http"],
    command: ["command"],
    memory: ["memory", "query"],
    search: ["retrieval"],
    human: ["human"],
  }).flatMap(([family, kinds]) => kinds.map((kind) => [kind, family])),
);

/** @param {string} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
}

/**
 * The name of a kind's icon. Its colour is `--kind-NAME`, which the class `kind-NAME` puts in `--kind`.
 * @param {string} kind
 */
export function familyOf(kind) {
  return FAMILIES.get(kind) ?? "other";
}

/** @param {string} kind */
export function kindIcon(kind) {
  const drawn = icon(familyOf(kind));
  drawn.classList.add("kind-icon", `kind-${familyOf(kind)}`);
  return drawn;
}
