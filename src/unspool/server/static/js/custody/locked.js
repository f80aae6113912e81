// What stands in the place of a run that no key at hand opens.

import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { about } from "../data/client.js";
import { empty } from "../widgets/states.js";
import { holdsSection } from "./holds.js";

/**
 * @param {string} run
 * @param {string} message The server's, which names the keys that would do.
 * @param {AbortSignal} signal
 */
export async function lockedRun(run, message, signal) {
  const cause = sentence(message.replace(/^\/.*?\.spool /, "it ").replace(about.team ? /; .*/ : /$^/, ""));
  const command = h("code", null, `unspool ui ${run}`);
  const wayOut = about.team
    ? ["The server lacks that key. Run ", command, " where it is."]
    : ["Then start ", command, " again."];
  const holds = await holdsSection(run, signal);
  return h("div", { class: "sheet locked" }, empty("lock", "This run is encrypted", cause, wayOut), holds);
}
