"""The views Why, Graph, Incident and Metrics."""

import unspool
from support.browser import expect
from support.stories import TASK, lookups, tell
from unspool.store.folder import Store
from unspool.store.results import keep_result

MARKUP = '<img src=x onerror="alert(1)">'


def faulty_run(store):
    return tell(store, lookups(TimeoutError(f"timed out {MARKUP}")), "A-2052 comes to 59.50.", prompt=TASK)


def test_a_suspect_is_flagged_marked_and_reported(stage):
    good, bad = tell(stage.store, lookups(), prompt=TASK), faulty_run(stage.store)
    page = stage.open()
    expect(page.locator(".run-flag")).to_contain_text("Step 6")
    page.locator(f"#run-{bad}").click()
    page.get_by_role("link", name="See the evidence").click()
    expect(page.locator(".suspect.tone-bad")).to_contain_text(MARKUP)
    page.get_by_label("Compare with a good run").select_option(good)
    expect(page.get_by_role("heading", name="First departure")).to_be_visible()
    page.get_by_role("button", name="Write the incident report").click()
    expect(page.get_by_label("Component")).to_have_value("tool get_order")

    page.get_by_label("Title").fill("Orders time out")
    page.get_by_role("tab", name="Steps").click()
    page.get_by_role("tab", name="Incident").click()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.locator(".toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").startswith("# Orders time out\n")
    assert [(each.step, each.status) for each in unspool.incidents(store=stage.store)] == [(6, "open")]


def test_an_exported_file_has_why_and_traces_selected_text(tab, tmp_path):
    run = faulty_run(tmp_path)
    unspool.export(run, tmp_path / "run.html", store=tmp_path)
    page = tab.page
    page.goto(f"{(tmp_path / 'run.html').as_uri()}#/runs/{run}/why/1")
    expect(page.locator(".suspect.tone-bad")).to_have_attribute("data-step", "6")
    expect(page.get_by_role("tab", name="Incident")).to_have_count(0)
    page.goto(f"{(tmp_path / 'run.html').as_uri()}#/runs/{run}/steps/4")
    page.locator(".sheet .tree-number", has_text="59.5").select_text()
    page.get_by_role("button", name="Trace", exact=True).click()
    expect(page.locator(".trail mark")).to_have_text(["59.5", "59.5", "59.50", "59.50"])
    expect(page.locator(".trail li").first).to_contain_text("Step 4")


def test_a_long_graph_draws_only_what_is_near_and_can_hide_the_unrelated(stage):
    turns = [("get_order", {"page": at % 7}, {"order": f"A-{1000 + at}"}) for at in range(60)]
    run = tell(stage.store, turns, "It is A-1003.")
    page = stage.open(f"runs/{run}/graph/121")
    expect(page.locator(".graph-node[aria-current=true]")).to_be_in_viewport()
    assert page.locator(".graph-node").count() < 60
    page.get_by_role("button", name="Hide unrelated steps").click()
    expect(page.locator(".graph-node .number")).to_have_text(["7", "8", "119", "120", "121"])


def test_metrics_give_their_commands_and_then_link_to_diverging_steps(stage):
    run = faulty_run(stage.store)
    page = stage.open("metrics")
    expect(page.locator(".empty code")).to_contain_text(["unspool metrics", "unspool canary"])
    for day, (label, rate) in enumerate([("ci", 0.1), ("nightly", 1), ("nightly", 0.5)], 1):
        result = {"created": f"2026-03-0{day}T00:00:00Z", "label": label, "replay_fidelity": rate, "replayed": 2}
        result |= {"objectives": {"replay_fidelity": 0.99}, "missed": ["replay_fidelity"] * (rate < 1)}
        keep_result(Store(stage.store), "metrics", result)
    departure = {"run": run, "step": "3", "cause": "prompt", "summary": MARKUP}
    keep_result(
        Store(stage.store), "canary", {"created": "2026-03-04", "result": "blocked", "divergences": [departure]}
    )
    page.reload()
    expect(page.locator(".metric-plot circle")).to_have_count(2)
    expect(page.locator(".metric-plot circle.missed")).to_have_count(1)
    page.get_by_text("The values as a table").click()
    expect(page.get_by_role("cell", name="50% missed")).to_be_visible()
    page.get_by_role("link", name="step 3").click()
    expect(page.locator(".step-title h2")).to_contain_text("Step 3")
