// The search box and the filters above the runs. They live in the address, so a search can be linked to.

import { fill, h } from "../core/dom.js";
import { bindKey } from "../core/keys.js";
import { currentRoute, go, link } from "../core/router.js";
import { button, select } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";

/** @import { Listed } from "../data/types.js" */

const TYPING_MILLISECONDS = 220;
const STATUSES = ["ok", "failed", "incomplete", "running", "damaged", "unreadable", "locked"];
const LINKED = ["conversation", "used", "until"]; // filters that only a link sets

/** @type {[string, string][]} */
const AGES = [
  ["", "Any time"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];

export function wantedFilters() {
  return Object.fromEntries([...currentRoute().query].filter(([, value]) => value));
}

/**
 * @param {AbortSignal} signal
 * @param {() => void} leave Moves on to the list.
 */
export function filterBar(signal, leave) {
  const seen = { model: new Set(), tool: new Set(), tag: new Set() };
  let timer = 0;
  const set = (/** @type {string} */ name, /** @type {string} */ value) =>
    go(link(["runs"], { ...wantedFilters(), [name]: value }), { replace: true });
  const search = h("input", {
    type: "search",
    placeholder: "Search by id, name, tag or any text in a run",
    "aria-label": "Search the runs",
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(submit, TYPING_MILLISECONDS);
    },
    onkeydown(/** @type {KeyboardEvent} */ event) {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      submit();
      leave();
    },
  });
  const menu = (/** @type {string} */ name, /** @type {string} */ label) => {
    const made = select([], { "aria-label": label, onchange: () => set(name, made.value) });
    return made;
  };
  const menus = {
    status: menu("status", "Status"),
    since: menu("since", "Age"),
    model: menu("model", "Model"),
    tool: menu("tool", "Tool"),
    tag: menu("tag", "Tag"),
  };
  const flagged = button("Anomalous", () => set("anomalous", wantedFilters().anomalous ? "" : "true"), {
    icon: "flag",
    title: "Only runs in which a step is blamed",
  });
  const chips = h("div", { class: "row chips" });

  function submit() {
    clearTimeout(timer);
    if (search.value.trim() !== (wantedFilters().q ?? "")) set("q", search.value.trim());
  }

  /** @param {Listed[]} runs Their models, tools and tags are offered from now on. */
  function update(runs) {
    const wanted = wantedFilters();
    for (const { models, tools, tags } of runs) {
      for (const model of models) seen.model.add(model);
      for (const tool of tools) seen.tool.add(tool);
      for (const [key, value] of Object.entries(tags)) seen.tag.add(`${key}=${value}`);
    }
    /** @type {(name: keyof typeof menus, options: [string, string][]) => void} */
    const offer = (name, options) => {
      const value = wanted[name] ?? "";
      if (!options.some(([each]) => each === value)) options.push([value, value]);
      const element = menus[name];
      if (element.length !== options.length) fill(element, [...select(options, {}).options]);
      element.value = value;
      element.classList.toggle("set", Boolean(value));
    };
    /** @type {(any: string, values: Iterable<string>) => [string, string][]} */
    const named = (any, values) => [
      ["", any],
      ...[...values].map((value) => /** @type {[string, string]} */ ([value, value])),
    ];
    offer("status", named("Any status", STATUSES));
    offer("since", [...AGES]);
    for (const name of /** @type {const} */ (["model", "tool", "tag"]))
      offer(name, named(`Any ${name}`, [...seen[name]].sort()));
    if (document.activeElement !== search) search.value = wanted.q ?? "";
    flagged.ariaPressed = String(Boolean(wanted.anomalous));
    const chip = (/** @type {string} */ name) =>
      button([`${name}: ${wanted[name]}`, icon("close")], () => set(name, ""), {
        "aria-pressed": true,
        title: "Remove this filter",
      });
    fill(chips, LINKED.filter((name) => wanted[name]).map(chip));
  }

  bindKey(["/"], "Search the runs", () => search.select(), signal);
  signal.addEventListener("abort", () => clearTimeout(timer));
  const box = h("div", { class: "search grow" }, icon("search"), search, h("kbd", null, "/"));
  return {
    element: h("div", { class: "filters row wrap", role: "search" }, box, chips, Object.values(menus), flagged),
    update,
  };
}
