// The legal holds on one run. They need no key, so a locked run has them too.

import { fill, h } from "../core/dom.js";
import { moment, sentence } from "../core/format.js";
import { can, get, send } from "../data/client.js";
import { button, field, section } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { notice } from "../widgets/states.js";

/** @typedef {{id: string, reason: string, runs: string[], placed: string, placed_by: string}} Hold */

/**
 * @param {string} run
 * @param {AbortSignal} signal
 * @returns {Promise<Hold[]>}
 */
export function holdsOn(run, signal) {
  return get(["runs", run, "holds"], {}, signal);
}

/**
 * @param {string} run
 * @param {AbortSignal} signal
 * @param {() => void} [changed]
 */
export async function holdsSection(run, signal, changed = () => null) {
  const [list, fault] = [h("div", { class: "stack" }), h("div", { role: "alert" })];

  async function refresh() {
    const holds = await holdsOn(run, signal);
    const none = h("p", { class: "soft" }, "None. A hold keeps a run and its forks from prune, erase and delete.");
    fill(list, holds.length > 0 ? holds.map(line) : none);
  }

  /** @param {() => Promise<unknown>} request */
  async function change(request) {
    try {
      await request();
      fill(fault);
      await refresh();
      changed();
    } catch (error) {
      fill(fault, notice("bad", sentence(error instanceof Error ? error.message : String(error))));
    }
  }

  /** @param {Hold} hold */
  function line(hold) {
    const history = h("div", { class: "faint" }, `Placed ${moment(hold.placed)} by ${hold.placed_by}`);
    const words = h(
      "div",
      { class: "grow" },
      h("div", { class: "text" }, h("b", null, hold.id), " ", hold.reason),
      history,
    );
    const release = () => askToRelease(hold, () => change(() => send("DELETE", ["holds", hold.id])));
    return h("div", { class: "row" }, words, can("hold") && button("Release", release, { quiet: true }));
  }

  const reason = h("input", { required: true, placeholder: "Such as a case's number" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    change(() => send("POST", ["holds"], { reason: reason.value, runs: [run] }).then(() => form.reset()));
  };
  const submit = h("div", null, h("button", { type: "submit", class: "button" }, "Place a hold"));
  /** @type {HTMLFormElement} */
  const form = h("form", { class: "stack", onsubmit }, field("Reason", reason, "Kept for good, in the clear."), submit);
  await refresh();
  return section("Legal holds", null, list, can("hold") && form, fault);
}

/**
 * @param {Hold} hold
 * @param {() => Promise<unknown>} release
 */
function askToRelease(hold, release) {
  openDialog(`Release the hold ${hold.id}?`, (close) => [
    h("p", null, "Every run that it covers can then be pruned, erased or deleted, and not only this one."),
    h(
      "footer",
      null,
      button("Keep it", close, { autofocus: true }),
      button("Release it", () => release().then(close), { primary: true }),
    ),
  ]);
}
