// One run in the list.

import { h } from "../core/dom.js";
import { NOTHING, ago, count, duration, moment, sentence, shorten, tagText } from "../core/format.js";
import { link } from "../core/router.js";
import { programOf, titleOf } from "../run/heading.js";
import { badge, statusBadge } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { highlighted } from "../widgets/text.js";

/** @import { Listed, Usage } from "../data/types.js" */

const TAGS_SHOWN = 3;

export function headings() {
  const cells = ["Status", "Run", "Flags", "Steps", "Tokens", "Duration", "Began"].map((name) => h("span", null, name));
  return h("div", { class: "run-row headings", "aria-hidden": true }, cells);
}

/**
 * It opens where the words that were searched for are, or else at the step that is blamed.
 * @param {Listed} run
 * @param {string} [words]
 */
export function addressOf({ id, name, tags, anomaly }, words = "") {
  const labels = [id, name, ...Object.entries(tags).map((pair) => pair.join("="))].join(" ");
  if (!labels.toLowerCase().includes(words.toLowerCase())) return link(["runs", id], { find: words });
  return link(["runs", id, anomaly && "steps", anomaly?.step]);
}

/**
 * @param {Listed} run
 * @param {string} words Those searched for.
 */
export function runLine(run, words) {
  const tags = Object.entries(run.tags).map(([name, value]) =>
    name === "conversation" ? [icon("chat"), shorten(value, 24)] : shorten(tagText(name, value), 28),
  );
  const title = [
    h("b", { class: "clip" }, highlighted(shorten(titleOf(run), 200), words)),
    run.parent && badge([icon("fork"), `at step ${run.forked_at}`], "accent", run.changes.join("; ")),
    run.imported && badge(`${run.imported.format}`, "plain", "Imported from this format"),
    tags.slice(0, TAGS_SHOWN).map((tag) => badge(tag)),
    tags.length > TAGS_SHOWN && badge(`+${tags.length - TAGS_SHOWN}`),
  ];
  const about = [h("code", null, highlighted(run.id, words)), run.name && programOf(run), run.models.join(", ")];
  const details = about.map((part) => part && h("span", null, part));
  const isUndated = run.imported?.dated === false;
  return h(
    "a",
    { class: "run-row", href: addressOf(run, words), tabindex: -1, role: "option", id: `run-${run.id}` },
    statusBadge(run.status),
    h("div", null, h("div", { class: "row" }, title), h("div", { class: "dotted faint clip" }, details)),
    flags(run),
    h("span", null, count(run.step_count)),
    tokens(run),
    h("span", null, duration(run.duration)),
    h(
      "span",
      { title: `${isUndated ? "Imported " : ""}${moment(run.created)}`, class: isUndated && "faint" },
      ago(run.created),
    ),
  );
}

/** @param {Usage} usage */
export function tokens({ input_tokens, output_tokens }) {
  const title = `${count(input_tokens)} in, ${count(output_tokens)} out`;
  return h(
    "span",
    { title },
    input_tokens || output_tokens ? count((input_tokens ?? 0) + (output_tokens ?? 0)) : NOTHING,
  );
}

/** @param {Listed} run */
function flags({ anomaly, problem, status, exit_status, stop_reason }) {
  if (status === "locked")
    return h("div", { class: "row faint", title: problem }, icon("lock"), "Encrypted; no key at hand");
  const words = anomaly ? `Step ${anomaly.step}: ${anomaly.finding}` : problem;
  if (words)
    return h(
      "div",
      { class: "run-flag", title: words },
      icon(anomaly ? "flag" : "warning"),
      h("span", null, sentence(words.replace(/^\/.*?\.spool /, "the file "))), // its path would fill the cell
    );
  return h("div", { class: "faint clip" }, status === "failed" && (stop_reason ?? `Exit status ${exit_status}`));
}
