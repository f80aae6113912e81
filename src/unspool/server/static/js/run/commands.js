// Where the page may run no code, it gives the commands that do, for the user's own checkout.

import { h } from "../core/dom.js";
import { commandLine } from "../core/format.js";
import { addStepAction } from "../core/registry.js";
import { about, can, canRun } from "../data/client.js";
import { copyButton } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";

/** @import { RunView } from "./view.js" */

addStepAction({
  label: "Run locally",
  icon: "command",
  needsServer: true,
  when: () => !canRun("fork"),
  run: (step, view) => openDialog("Run it on your own machine", () => commands(view, step.index), { wide: true }),
});

/**
 * @param {string} label
 * @param {string} text
 * @param {string} [shown] If not all of it is for the screen.
 */
export function commandField(label, text, shown = text) {
  const line = h(
    "div",
    { class: "row" },
    h("div", { class: "well text code grow" }, shown),
    copyButton("Copy", () => text),
  );
  return h("div", { class: "field" }, h("span", null, label), line);
}

export function storeLine() {
  return `export ${commandLine([`UNSPOOL_STORE=${location.origin}`, `UNSPOOL_PROJECT=${about.team?.project}`])}`;
}

/**
 * @param {RunView} view
 * @param {string} step
 */
function commands({ run, hasProgram }, step) {
  const redact = about.redacted && can("originals") ? ["--redact"] : [];
  const line = (/** @type {string[]} */ ...words) => commandLine(["unspool", ...words]);
  return [
    h("p", { class: "soft" }, about.team ? "This server runs no code." : "No code is run while redaction is on."),
    about.team && commandField("In the agent's checkout, with your token in UNSPOOL_TOKEN", storeLine()),
    hasProgram && commandField("Replay it", line("replay", run.id)),
    hasProgram && commandField("See the variables at this step", line("inspect", run.id, "--step", step, ...redact)),
    commandField("Fork it here", line("fork", run.id, "--at", step)),
    can("originals") && commandField("Do all that in this debugger", line("ui", run.id)),
  ];
}
