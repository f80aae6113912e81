// One open run: its steps, which of them is selected, and what is marked. Every part of the run's page follows this.

import { poll } from "../core/lifetime.js";
import { currentRoute, go, link } from "../core/router.js";
import { ApiError, get } from "../data/client.js";
import { rowsFromColumns, rowsFromSteps } from "./rows.js";

/** @import { Query } from "../core/router.js" */
/** @import { Index, Report, Row, Run, Step, StepDetail } from "../data/types.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Tone } from "../widgets/controls.js" */
/** @typedef {{step: Index, tone: Tone, label: string, detail?: () => Child}} Mark `detail` shows above the step. */
/** @typedef {"run" | "rows" | "outlines" | "select" | "tab" | "marks" | "watches" | "code" | "holds"} Happening */

const PAGE = 50; // top-level steps whose summaries are fetched together
const DETAILS_KEPT = 24;
const POLL_MILLISECONDS = 700;

const pageOf = (/** @type {number} */ top) => Math.floor((top - 1) / PAGE);

export class RunView {
  /** @type {Row[]} */ rows = [];
  /** Whether `rows` has every step. At first it has those of the first screen. */
  complete = false;
  /** @type {unknown} Why it cannot be completed. */ fault = null;
  /** The number of the selected step, which the run may not have. */
  index = "1";
  /** The id of the run's tab. */
  tab = "steps";
  /** Whether replays run the code as it was recorded, and not today's. */
  recordedCode = false;
  /** The text that is being looked for. */
  sought = "";
  /** @type {Map<string, Row>} */ #byIndex = new Map();
  /** @type {Map<string, Step>} */ #outlines = new Map();
  /** @type {Map<number, Promise<Step[]>>} */ #pages = new Map();
  /** @type {Map<string, StepDetail>} */ #details = new Map();
  /** @type {Map<string, Map<string, Mark[]>>} */ #marks = new Map();
  /** @type {Promise<Report> | null} */ #report = null;
  #events = new EventTarget();

  /**
   * @param {Run} run
   * @param {AbortSignal} signal Fires when the run is closed.
   */
  constructor(run, signal) {
    this.run = run;
    this.signal = signal;
  }

  /** @returns {Row | undefined} */
  get selected() {
    return this.row(this.index);
  }

  /** Whether its program can be run again, as an import's cannot. */
  get hasProgram() {
    return !this.run.imported && (this.run.command.length > 0 || Boolean(this.run.entry));
  }

  /** @param {Index} index */
  row(index) {
    return this.#byIndex.get(String(index));
  }

  /**
   * @param {Happening | Happening[]} happenings
   * @param {() => void} react
   * @param {AbortSignal} [signal]
   */
  on(happenings, react, signal = this.signal) {
    for (const each of [happenings].flat()) this.#events.addEventListener(each, () => react(), { signal });
  }

  /** @param {Happening} happening */
  emit(happening) {
    this.#events.dispatchEvent(new Event(happening));
  }

  /**
   * @param {Index} [index]
   * @param {string} [tab] The run's.
   * @param {Query} [query] By default, what the address has now.
   */
  link(index = this.index, tab = this.tab, query = Object.fromEntries(currentRoute().query)) {
    return link(["runs", this.run.id, tab, index], query);
  }

  /** @param {Index} index */
  select(index) {
    if (String(index) === this.index) return;
    this.index = String(index);
    this.emit("select");
  }

  /**
   * @param {string} tab The run's.
   * @param {Query} [query]
   */
  open(tab, query = undefined) {
    go(this.link(this.index, tab, query));
  }

  /**
   * Replace one source's marks on the timeline and in the list of steps.
   * @param {string} source
   * @param {Mark[]} marks
   */
  setMarks(source, marks) {
    const byStep = Map.groupBy(marks, (mark) => String(mark.step));
    this.#marks.set(source, byStep);
    this.emit("marks");
  }

  /** @param {Index} [index] Without it, those of every step. */
  marks(index = undefined) {
    const sources = [...this.#marks.values()];
    return sources.flatMap((marks) =>
      index === undefined ? [...marks.values()].flat() : (marks.get(`${index}`) ?? []),
    );
  }

  /**
   * A step's summary and tokens, if `loadOutlines` has brought them.
   * @param {Index} index
   */
  outline(index) {
    return this.#outlines.get(String(index));
  }

  /** @param {Row[]} rows */
  loadOutlines(rows) {
    const pages = new Set(rows.map((row) => pageOf(Number.parseInt(row.index, 10))));
    // A summary is an extra: the step itself says why it cannot be read.
    return Promise.allSettled([...pages].filter((page) => page >= 0).map((page) => this.#page(page)));
  }

  /**
   * @param {Index} index
   * @param {AbortSignal} [signal]
   * @returns {Promise<StepDetail>}
   */
  async detail(index, signal = this.signal) {
    const key = String(index);
    /** @type {StepDetail} */
    const step = this.#details.get(key) ?? (await get(["runs", this.run.id, "steps", key], {}, signal));
    this.#details.delete(key);
    if (step.state !== "unfinished") this.#details.set(key, step);
    for (const old of [...this.#details.keys()].slice(0, -DETAILS_KEPT)) this.#details.delete(old);
    return step;
  }

  /** Its output, conditions and totals. This reads every step, so it is slow for a long run. */
  report() {
    this.#report ??= get(["runs", this.run.id, "report"], {}, this.signal).catch((error) => {
      this.#report = null;
      throw error;
    });
    return this.#report;
  }

  /** Resolves once there is enough for the first screen. The rest follows, and so does what a live run adds. */
  async load() {
    const top = Number(this.index.split(".")[0]);
    const exists = Number.isInteger(top) && top >= 1 && top <= this.run.step_count;
    // The step is asked for before the timeline, which keeps the server busy. Its own view reports a failure.
    const step = exists && this.index === String(top) && this.detail(top).catch(() => null);
    const [near] = await Promise.all([this.#page(exists ? pageOf(top) : 0).catch(() => []), step]);
    this.#setRows(rowsFromSteps(near));
    const rest = this.#loadRows().catch((error) => {
      this.fault = error;
      if (!this.signal.aborted) this.emit("rows");
    });
    if (this.run.step_count <= PAGE) await rest;
    if (this.run.status === "running") rest.then(() => poll(POLL_MILLISECONDS, this.signal, () => this.#grow()));
  }

  async #loadRows() {
    const columns = await get(["runs", this.run.id, "timeline"], {}, this.signal);
    [this.complete, this.fault, this.#report] = [true, null, null];
    if (this.run.status === "running") this.#pages.clear();
    this.#setRows(rowsFromColumns(columns));
  }

  async #grow() {
    /** @type {Run} */
    const run = await get(["runs", this.run.id], {}, this.signal).catch((error) => {
      if (!(error instanceof ApiError && ["not_found", "damaged"].includes(error.code))) throw error;
      return { ...this.run, status: error.code === "damaged" ? "damaged" : "deleted", problem: error.message };
    });
    if (run.version !== this.run.version || run.status !== this.run.status) {
      const wasAtEnd = this.tab === "steps" && this.rows.length > 1 && this.selected === this.rows.at(-1);
      if (!["damaged", "deleted"].includes(run.status)) await this.#loadRows();
      this.run = run;
      this.emit("run");
      if (wasAtEnd) this.select(this.rows.at(-1)?.index ?? this.index);
    }
    return run.status === "running";
  }

  /** @param {Row[]} rows */
  #setRows(rows) {
    this.rows = rows;
    this.#byIndex = new Map(rows.map((row) => [row.index, row]));
    this.emit("rows");
  }

  /** @param {number} page */
  #page(page) {
    const keep = (/** @type {Step} */ step) => {
      this.#outlines.set(String(step.index), step);
      step.children.forEach(keep);
    };
    const fetchPage = async () => {
      /** @type {Step[]} */
      const steps = await get(["runs", this.run.id, "steps"], { first: page * PAGE + 1, count: PAGE }, this.signal);
      steps.forEach(keep);
      this.emit("outlines");
      return steps;
    };
    const steps = this.#pages.get(page) ?? fetchPage();
    this.#pages.set(page, steps);
    return steps;
  }
}
