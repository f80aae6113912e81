// A run as evidence: its holds, and the signed packet.

import { download, fill, h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { addRunTab } from "../core/registry.js";
import { about, can, getBytes } from "../data/client.js";
import { button, section } from "../widgets/controls.js";
import { notice } from "../widgets/states.js";
import { holdsSection } from "./holds.js";

addRunTab({
  id: "audit",
  label: "Audit",
  order: 70,
  needsServer: true,
  async render(view, signal) {
    const holds = await holdsSection(view.run.id, signal, () => view.emit("holds"));
    return h("div", { class: "sheet incident" }, can("audit") && packet(view.run.id), holds);
  },
});

/** @param {string} run */
function packet(run) {
  const fault = h("div", { role: "alert" });
  // An auditor sees runs redacted, and may still have the originals in a packet.
  const offersWhole = !(about.redacted && can("originals"));
  const save = (/** @type {boolean} */ redact) => async () => {
    fill(fault, h("p", { class: "faint" }, "Writing the packet…"));
    try {
      download(await getBytes(["runs", run, "packet"], { redact: String(redact) }), `${run}.audit.zip`);
      fill(fault);
    } catch (error) {
      fill(fault, notice("bad", sentence(error instanceof Error ? error.message : String(error))));
    }
  };
  return section(
    "Audit packet",
    null,
    h("p", { class: "soft" }, "The run and a report of who did what and why, signed. Its download is logged."),
    h(
      "div",
      { class: "row" },
      offersWhole && button("Download the packet", save(false), { icon: "download", primary: true }),
      button("Download it redacted", save(true), { icon: "download", primary: !offersWhole }),
    ),
    fault,
    h(
      "p",
      { class: "faint" },
      "It has no replay verdict, as no code is run for it. ",
      h("code", null, `unspool audit ${run}`),
      " adds one.",
    ),
  );
}
