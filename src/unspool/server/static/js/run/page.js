// The page of one run: its heading, the timeline, and the chosen tab.

import { h } from "../core/dom.js";
import { bindKey } from "../core/keys.js";
import { succession } from "../core/lifetime.js";
import { addPage, registry } from "../core/registry.js";
import { currentRoute, go, onRoute, rewrite } from "../core/router.js";
import { lockedRun } from "../custody/locked.js";
import { ApiError, get, isAvailable } from "../data/client.js";
import { splitter } from "../widgets/splitter.js";
import { show } from "../widgets/states.js";
import { tabs } from "../widgets/tabs.js";
import { heading, titleOf } from "./heading.js";
import { stepList } from "./step-list.js";
import { timeline } from "./timeline.js";
import { RunView } from "./view.js";

// Browsers limit how often the address may change, and scrubbing would pass that limit.
const ADDRESS_MILLISECONDS = 150;

addPage({
  path: "runs/:run/*",
  title: "Run",
  followsRoute: true,
  async render({ params }, signal) {
    let run;
    try {
      run = await get(["runs", params.run ?? ""], {}, signal);
    } catch (error) {
      if (error instanceof ApiError && error.code === "locked")
        return lockedRun(params.run ?? "", error.message, signal);
      throw error;
    }
    signal.throwIfAborted();
    if (run.id !== params.run) {
      // A name or `latest` may mean another run tomorrow.
      go(location.hash.replace(/^#\/+runs\/+[^/?]+/, `#/runs/${encodeURIComponent(run.id)}`), { replace: true });
      return null;
    }
    const view = new RunView(run, signal);
    view.index = currentRoute().parts[3] ?? view.index;
    await view.load();
    signal.throwIfAborted();
    document.title = `${titleOf(run)} · Unspool`;
    return layout(view);
  },
});

/** @param {RunView} view */
function layout(view) {
  const nextTab = succession(view.signal);
  const offered = () => registry.runTabs.filter((tab) => isAvailable(tab) && (tab.when?.(view) ?? true));
  const bar = tabs("Views of the run", (id) => view.open(id));
  const body = h("div", { class: "pane", role: "tabpanel" });
  const side = stepList(view);
  const divider = splitter(side, "step list", 420);
  let shown = "";

  function follow() {
    const [page, run, wanted, index] = currentRoute().parts;
    if (page !== "runs" || run !== view.run.id) return;
    const tab = offered().find(({ id }) => id === wanted) ?? offered()[0];
    if (!tab) return;
    view.tab = tab.id;
    if (index) view.select(index);
    bar.update(offered(), tab.id);
    if (tab.id === shown) return view.emit("tab");
    shown = tab.id;
    side.hidden = divider.hidden = !tab.besideSteps;
    const signal = nextTab();
    body.replaceChildren();
    show(body, signal, () => tab.render(view, signal));
  }

  onRoute(follow, view.signal);
  view.on("run", () => bar.update(offered(), view.tab));
  keepAddress(view);
  const top = [heading(view, bar.element), timeline(view)];
  follow();
  const cycle = () => view.open(offered()[offered().findIndex(({ id }) => id === view.tab) + 1]?.id ?? "steps");
  bindKey(["v"], "Next view of the run", cycle, view.signal);
  for (const [name, source] of registry.marks) {
    // Marks are an extra: the view that they come from says why they are missing.
    Promise.resolve(source(view)).then(
      (marks) => view.setMarks(name, marks),
      () => null,
    );
  }
  return [top, h("div", { class: "run-body" }, side, divider, body)];
}

/** @param {RunView} view */
function keepAddress(view) {
  let last = 0;
  let timer = 0;
  const write = () => {
    last = Date.now();
    if (currentRoute().parts[1] === view.run.id) rewrite(view.link());
  };
  view.on("select", () => {
    clearTimeout(timer);
    if (Date.now() - last > ADDRESS_MILLISECONDS) write();
    else timer = setTimeout(write, ADDRESS_MILLISECONDS);
  });
  view.signal.addEventListener("abort", () => clearTimeout(timer));
}
