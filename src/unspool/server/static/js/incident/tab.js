// After the cause is found: the incident's report, its regression case, and closing it on proof.

import { fill, h } from "../core/dom.js";
import { moment, sentence } from "../core/format.js";
import { addRunTab } from "../core/registry.js";
import { can, canRun, get, send } from "../data/client.js";
import { commandField } from "../run/commands.js";
import { badge, button, disclosure, field, section, toast } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { notice } from "../widgets/states.js";
import { cases } from "./cases.js";

/** @import { RunView } from "../run/view.js" */
/**
 * @typedef {object} Incident
 * @property {"open" | "explained" | "closed"} status
 * @property {string} raised
 * @property {string | null} closed
 * @property {string} title
 * @property {string} cause
 * @property {number | null} step
 * @property {string} component
 * @property {string} fix
 * @property {string[]} tags
 * @property {string[]} evidence
 * @property {string | null} case
 * @property {number | null} passes
 */
/** @typedef {{name: string, path: string, fixed_by: string | null}} Case */
/** @typedef {{incident: Incident | null, markdown: string | null, cases: Case[]}} Casework */

const TONES = /** @type {const} */ ({ open: "bad", explained: "warn", closed: "good" });

/**
 * What has been typed and not saved, by run, so that a look at a step loses nothing.
 * @type {Map<string, Record<string, string>>}
 */
const drafts = new Map();

addRunTab({
  id: "incident",
  label: "Incident",
  order: 60,
  needsServer: true,
  async render(view, signal) {
    const path = ["runs", view.run.id, "incident"];
    const [left, fault] = [h("div", { class: "stack" }), h("div", { role: "alert" })];

    /**
     * @param {"POST" | "DELETE"} method
     * @param {string[]} more
     * @param {object} [body]
     */
    async function change(method, more, body) {
      try {
        /** @type {Casework} */
        const work = await send(method, [...path, ...more], body);
        drafts.delete(view.run.id);
        showReport(work);
        return work;
      } catch (error) {
        fill(fault, notice("bad", sentence(error instanceof Error ? error.message : String(error))));
        return null;
      }
    }

    /** @param {Casework} work */
    function showReport(work) {
      fill(left, work.incident ? report(work, work.incident, view, change) : unopened(change), fill(fault));
    }

    /** @type {Casework} */
    const work = await get(path, {}, signal);
    if (!can("annotate")) return h("div", { class: "sheet incident" }, readOnly(work));
    showReport(work);
    const right = canRun("promote") ? await cases(work, view, showReport, signal) : byCommand(view.run.id);
    return h("div", { class: "sheet incident" }, left, right);
  },
});

/** @typedef {(method: "POST" | "DELETE", more: string[], body?: object) => Promise<Casework | null>} Change */

/** @param {Casework} work */
function readOnly({ markdown }) {
  const none = h("p", { class: "soft" }, "This run has no incident.");
  return section("Report", null, markdown ? h("div", { class: "well text code" }, markdown) : none);
}

/** @param {string} run */
function byCommand(run) {
  return section(
    "Regression case",
    null,
    commandField("Keep the run as a test, in the agent's checkout", `unspool promote ${run}`),
    commandField("Close the incident once that passes", `unspool incident ${run} --close`),
  );
}

/** @param {Change} change */
function unopened(change) {
  const open = button("Open an incident", () => change("POST", [], {}), { icon: "flag", primary: true });
  const words =
    "This run has no incident. A new one is filled in with what Why finds, and closes once a fix is proven.";
  return section("Report", null, h("p", { class: "soft" }, words), h("div", null, open));
}

/**
 * @param {Casework} work
 * @param {Incident} incident
 * @param {RunView} view
 * @param {Change} change
 */
function report(work, incident, view, change) {
  const { title, cause, component, fix, status } = incident;
  /** @type {Record<string, string>} */
  const saved = { title, cause, component, fix, step: String(incident.step ?? ""), tags: incident.tags.join(", ") };
  const draft = drafts.get(view.run.id) ?? {};
  drafts.set(view.run.id, draft);
  const control = (/** @type {"input" | "textarea"} */ tag, /** @type {string} */ name, props = {}) => {
    const made = h(tag, { name, value: draft[name] ?? saved[name], ...props });
    made.addEventListener("input", () => Object.assign(draft, { [name]: made.value }));
    return made;
  };
  const edits = () => {
    const { step, tags, ...texts } = draft;
    return { ...texts, step: step ? Number(step) : undefined, tags: tags?.split(",") };
  };
  const isSuggested = status === "open" && cause !== "";
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const accepts = isSuggested && draft.cause === undefined;
    if (await change("POST", [], { ...edits(), explained: accepts || undefined })) toast("Saved");
  };
  const copy = async () => {
    const latest = Object.keys(draft).length > 0 ? await change("POST", [], edits()) : work;
    if (!latest) return;
    const copied = navigator.clipboard.writeText(latest.markdown ?? "");
    toast(
      await copied.then(
        () => "Copied",
        () => "The browser refused to copy; see As Markdown below",
      ),
    );
  };
  const form = h(
    "form",
    { class: "stack", onsubmit },
    field("Title", control("input", "title", { placeholder: "What happened, in a line" })),
    h(
      "div",
      { class: "incident-line" },
      field("First bad step", control("input", "step", { type: "number", min: 1, max: view.run.step_count })),
      field("Component", control("input", "component")),
      field("Tags", control("input", "tags", { placeholder: "With commas" })),
    ),
    field(
      "Root cause",
      control("textarea", "cause", { rows: 3 }),
      isSuggested && "Suggested by Why. Saving confirms it.",
    ),
    field("Fix plan", control("textarea", "fix", { rows: 3 })),
    h(
      "div",
      { class: "row" },
      h("button", { type: "submit", class: "button primary" }, "Save"),
      button("Copy as Markdown", copy, { icon: "copy" }),
      h("span", { class: "grow" }),
      status === "closed" && button("Reopen", () => change("POST", ["reopen"], {}), { quiet: true }),
      button("Withdraw", () => askToWithdraw(change), { quiet: true }),
    ),
  );
  const proof = `Closed on ${moment(incident.closed)}: ${incident.case} failed on this run, and passed ${incident.passes} times in a row.`;
  const evidence = () => incident.evidence.map((line) => h("p", { class: "text code" }, line));
  return section(
    "Report",
    [`raised ${moment(incident.raised)}`, badge(status, TONES[status])],
    status === "closed" && notice("good", proof),
    form,
    incident.evidence.length > 0 && disclosure("Evidence", evidence),
    disclosure("As Markdown", () => h("div", { class: "well text code" }, work.markdown)),
  );
}

/** @param {Change} change */
function askToWithdraw(change) {
  openDialog("Withdraw this incident?", (close) => {
    const agree = () => change("DELETE", []).then(close);
    return [
      h("p", null, "Its report is dropped from lists and metrics. The run and its cases stay."),
      h("footer", null, button("Keep it", close, { autofocus: true }), button("Withdraw it", agree, { primary: true })),
    ];
  });
}
