// Which step spoilt the run: the suspects with their evidence, and other ways to ask when none is found.

import { h } from "../core/dom.js";
import { ago, plural, sentence, shorten } from "../core/format.js";
import { succession } from "../core/lifetime.js";
import { addMarks, addRunTab } from "../core/registry.js";
import { currentRoute } from "../core/router.js";
import { can, exportedRun, get, send } from "../data/client.js";
import { chip } from "../graph/drawing.js";
import { titleOf } from "../run/heading.js";
import { button, disclosure, field, section, select, toast } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { show } from "../widgets/states.js";
import { evidenceList, suspectCard, trailList } from "./evidence.js";
import { askWhy, LONGEST_VALUE, lastQuestion, marksOf } from "./findings.js";

/** @import { Listed } from "../data/types.js" */
/** @import { Graph } from "../graph/layout.js" */
/** @import { RunView } from "../run/view.js" */
/** @import { Question, Suspect, Why } from "./findings.js" */

// Examining a longer run keeps the server from answering for its steps, so that waits until this tab is opened.
const EXAMINED_AT_ONCE = 1000;
const RUNS_OFFERED = 200;
const VALUES_OFFERED = 12;

addMarks("why", async (view) => {
  if (view.run.step_count > EXAMINED_AT_ONCE || view.run.status === "running") return [];
  const question = view.tab === "why" ? questionNow() : {};
  return marksOf(await askWhy(view, question, view.signal), view);
});

addRunTab({
  id: "why",
  label: "Why",
  order: 50,
  render(view, signal) {
    const next = succession(signal);
    const answer = h("div", { class: "findings" });
    const asking = h("aside", { class: "stack asking" });
    let shown = "";

    function update() {
      const question = questionNow();
      const key = JSON.stringify([question, view.run.status]);
      if (key === shown) return;
      shown = key;
      const life = next();
      show(asking, life, () => otherQuestions(view, question, life));
      show(answer, life, async () => {
        const why = await askWhy(view, question, life);
        lastQuestion.set(view, question);
        view.setMarks("why", marksOf(why, view));
        return findings(why, question, view);
      });
    }

    view.on(["tab", "run"], update, signal);
    update();
    return h("div", { class: "sheet why", tabindex: 0 }, answer, asking);
  },
});

/** @returns {Question} */
function questionNow() {
  const { query } = currentRoute();
  const [against, value] = [query.get("against"), query.get("value")?.trim()];
  return against && !exportedRun ? { against } : value ? { value } : {};
}

/**
 * @param {Why} why
 * @param {Question} question
 * @param {RunView} view
 */
function findings(why, question, view) {
  const card = (/** @type {Suspect} */ suspect) => suspectCard(suspect, why, view);
  const lead = why.suspects.find(({ step }) => step === why.step);
  const others = why.suspects.filter((each) => each !== lead && each.blamed);
  const hints = why.suspects.filter((each) => each !== lead && !each.blamed);
  const title = question.value
    ? "Where the value came from"
    : question.against
      ? "First departure"
      : "Most likely cause";
  const report = can("annotate") && h("div", { class: "row" }, reportButton(view, question, Boolean(lead)));
  const isAsked = question.value || question.against;
  const back = isAsked && h("a", { href: view.link(view.index, "why", {}) }, "Back to the run's own evidence");
  return [
    section(
      lead ? title : "Result",
      back,
      lead ? suspectCard(lead, why, view, report) : notFound(why, question, report, view),
    ),
    lead && why.notes.map((note) => h("p", { class: "text faint" }, `${sentence(note)}.`)),
    why.trail.length > 0 &&
      section(
        "The value's way",
        h(
          "a",
          { href: view.link(why.trail.findLast(({ step }) => step)?.step ?? 1, "graph", question) },
          "See it in the graph",
        ),
        trailList(why.trail, question.value ?? "", view),
      ),
    others.length > 0 && section("Other suspects", null, others.map(card)),
    hints.length > 0 && section("Hints", "too weak to blame, or explained by an earlier step", hints.map(card)),
    why.harmless.length > 0 &&
      disclosure(`${plural(why.harmless.length, "error")} passed over as harmless`, () =>
        evidenceList(why.harmless, view),
      ),
  ];
}

/**
 * @param {Why} why
 * @param {Question} question
 * @param {HTMLElement | false} report
 * @param {RunView} view
 */
function notFound(why, { against, value }, report, view) {
  const advice =
    "The evidence points to no step. That does not clear the run: a wrong value can look like a right one. " +
    (exportedRun || against
      ? "Trace a value that is wrong."
      : "Trace a value that is wrong, or compare with a good run.");
  return h(
    "div",
    { class: "suspect card stack tone-plain" },
    h("h2", { class: "row" }, icon("search"), value && why.trail.length > 0 ? "No step brought it in" : "Not found"),
    !value && h("p", { class: "soft" }, advice),
    why.notes.map((note) => h("p", { class: "text soft" }, `${sentence(note)}.`)),
    !value && show(h("div"), view.signal, () => valuesToTrace(view)),
    report,
  );
}

/**
 * Those that reached the output, or else the last step that used any.
 * @param {RunView} view
 */
async function valuesToTrace(view) {
  /** @type {Graph} */
  const { edges } = await get(["runs", view.run.id, "graph"], {}, view.signal);
  const end = edges.findLast(({ values }) => values.length > 0)?.target;
  const values = new Set(edges.flatMap((edge) => (edge.target === end ? edge.values : [])));
  const chips = [...values].slice(0, VALUES_OFFERED).map((each) => chip(each, (value) => view.open("why", { value })));
  return (
    chips.length > 0 &&
    h("div", { class: "row wrap" }, h("span", { class: "soft" }, "Is one of its last values wrong?"), chips)
  );
}

/**
 * An incident that is open already keeps what was written in it.
 * @param {RunView} view
 * @param {Question} question
 * @param {boolean} primary
 */
function reportButton(view, question, primary) {
  const path = ["runs", view.run.id, "incident"];
  const open = async () => {
    try {
      if (!(await get(path)).incident?.cause) await send("POST", path, question);
      view.open("incident", {});
    } catch (error) {
      toast(error instanceof Error ? sentence(error.message) : String(error));
    }
  };
  return button("Write the incident report", open, { icon: "flag", primary });
}

/**
 * @param {RunView} view
 * @param {Question} question
 * @param {AbortSignal} signal
 */
function otherQuestions(view, question, signal) {
  const experiment = `unspool why ${view.run.id} --check 'CMD'`;
  return [
    valueForm(view, "why", question.value ?? ""),
    !exportedRun && show(h("div"), signal, () => goodRuns(view, question, signal)),
    !exportedRun &&
      view.hasProgram &&
      h(
        "div",
        { class: "field" },
        h("span", null, "Test the suspects"),
        h("div", { class: "well text code" }, experiment),
        h("small", null, "Forks the run until CMD accepts its output. That may call models, so run it in a terminal."),
      ),
  ];
}

/**
 * @param {RunView} view
 * @param {string} tab
 * @param {string} value
 */
export function valueForm(view, tab, value) {
  const input = h("input", {
    class: "grow",
    value,
    placeholder: "A number, an id or a few words",
    "aria-label": "Value",
  });
  input.maxLength = LONGEST_VALUE;
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    view.open(tab, { value: input.value.trim() });
  };
  const controls = h("div", { class: "row" }, input, h("button", { class: "button", type: "submit" }, "Trace"));
  const hint = h("small", null, "Or select it in any step, and choose “Trace”.");
  return h("form", { class: "field", onsubmit }, h("span", null, "Trace a value"), controls, !value && hint);
}

/**
 * Its branches come first, then runs of the same program or source.
 * @param {RunView} view
 * @param {Question} question
 * @param {AbortSignal} signal
 */
async function goodRuns(view, { against = "" }, signal) {
  /** @type {Listed[]} */
  const listed = await get(["runs"], { limit: RUNS_OFFERED }, signal);
  const { id, command, entry, tags } = view.run;
  const nearness = (/** @type {Listed} */ run) =>
    100 * Number(run.parent === id) +
    10 * Number(run.entry === entry && run.command.slice(0, 2).join() === command.slice(0, 2).join()) +
    Object.entries(run.tags).filter(([name, value]) => tags[name] === value).length;
  const others = listed.filter((run) => run.id !== id).sort((one, other) => nearness(other) - nearness(one));
  /** @type {[string, string][]} */
  const options = others.map((run) => {
    const facts = [shorten(titleOf(run), 40), run.parent === id && "its branch", run.status, ago(run.created)];
    return [run.id, facts.filter(Boolean).join(" · ")];
  });
  if (against && !others.some((run) => run.id === against)) options.unshift([against, against]);
  const onchange = () => view.open("why", { against: choice.value });
  const first = options.length > 0 ? "Choose a run" : "The store has no other run";
  const choice = select([["", first], ...options], { value: against, onchange, disabled: options.length === 0 });
  return field("Compare with a good run", choice, "Finds the first real departure from it.");
}
