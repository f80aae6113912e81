// What a run is, in two lines, and what must be known before its steps are read.

import { fill, h } from "../core/dom.js";
import { ago, commandLine, duration, moment, plural, sentence, shorten } from "../core/format.js";
import { succession } from "../core/lifetime.js";
import { registry } from "../core/registry.js";
import { link } from "../core/router.js";
import { holdsOn } from "../custody/holds.js";
import { exportedRun } from "../data/client.js";
import { lacksInWords } from "../data/lacks.js";
import { badge, statusBadge } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { actionButtons } from "./actions.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Index, Run } from "../data/types.js" */
/** @import { RunView } from "./view.js" */

/** @param {Run} run */
export function titleOf(run) {
  return run.name || programOf(run) || run.id;
}

/** @param {Run} run */
export function programOf(run) {
  return run.entry?.name ?? (run.imported ? String(run.imported.source ?? "") : commandLine(run.command));
}

/**
 * A link to another run. In an exported file, which holds no other, only its words.
 * @param {string} id
 * @param {Index | null} [step]
 */
export function runLink(id, step = null) {
  const href = link(["runs", id, step && "steps", step]);
  return exportedRun ? h("code", null, id) : h("a", { class: "code", href }, id);
}

/**
 * @param {RunView} view
 * @param {HTMLElement} tabs
 */
export function heading(view, tabs) {
  const next = succession(view.signal);
  const title = h("div", { class: "row grow run-title" });
  const actions = h("div", { class: "row" });
  const remarks = h("div", { class: "remarks" });
  const held = h(
    "a",
    { href: link(["runs", view.run.id, "audit"]), hidden: true },
    badge([icon("lock"), "Legal hold"], "warn"),
  );
  let status = "";

  async function lookForHolds() {
    held.hidden = (await holdsOn(view.run.id, view.signal).catch(() => [])).length === 0; // the Audit tab says why not
  }

  function update() {
    const { run } = view;
    const about = [
      h("code", null, run.id),
      plural(run.step_count, "step"),
      run.duration !== null && duration(run.duration),
      run.imported?.dated !== false && h("time", { title: moment(run.created) }, ago(run.created)),
    ];
    const parts = about.map((part) => part && h("span", null, part));
    const name = h("h1", { class: "clip", title: titleOf(run) }, shorten(titleOf(run), 200));
    fill(title, name, statusBadge(run.status), held, h("div", { class: "dotted faint clip" }, parts));
    if (run.status === status) return;
    status = run.status;
    fill(actions, actionButtons(registry.runActions, run, view, next()));
    fill(remarks, remarksOn(view));
  }

  view.on("run", update);
  update();
  if (!exportedRun) lookForHolds();
  view.on("holds", lookForHolds);
  return h("header", { class: "run-heading" }, h("div", { class: "run-line" }, title, actions), remarks, tabs);
}

/** @param {RunView} view */
function remarksOn(view) {
  const { error, problem, status, parent, forked_at, changes, imported } = view.run;
  /** @type {(tone: string, name: string, ...words: Child[]) => HTMLElement} */
  const remark = (tone, name, ...words) => {
    const line = h("span", { class: "clip" }, words);
    return h("div", { class: ["row", `tone-${tone}`], title: line.textContent }, icon(name), line);
  };
  const lacks = lacksInWords(imported?.lacks ?? []);
  const cutShort = status === "incomplete" && "the recording ends before the program did, so steps may be missing";
  const trouble = problem || cutShort;
  return [
    error && remark("bad", "warning", shorten(error, 600)),
    trouble && remark("warn", "warning", sentence(trouble)),
    parent &&
      remark(
        "plain",
        "fork",
        "Branch of ",
        runLink(parent, forked_at),
        ` at step ${forked_at}`,
        changes.length > 0 && `: ${changes.join("; ")}`,
      ),
    imported &&
      remark(
        "plain",
        "info",
        `Imported from ${imported.format}, so there is no program to replay.`,
        lacks && ` It lacks ${lacks}.`,
      ),
  ];
}
