"""From a service, through a server on PostgreSQL and S3, to a machine that has never seen the run."""

import shutil
import sys

import httpx

from support.audits import key_pair
from support.spools import answer, held_in, refusal, serve, spool_of, until, use
from support.team import Team, backend_on, postgres_store
from unspool.store.archive import Query

APP = """
    import kit, os, unspool
    from wsgiref.simple_server import make_server

    def app(environ, start_response):
        unspool.current_run().tag(user="u_81")
        said = kit.ask("Where is " + environ["QUERY_STRING"])
        start_response("200 OK", [("Content-Type", "text/plain")])
        return [f"{said} {os.urandom(4).hex()}".encode()]

    served = unspool.Middleware(app)
    if __name__ == "__main__":
        make_server("127.0.0.1", int(os.environ["PORT"]), served).serve_forever()
"""


def test_a_services_run_is_found_replayed_and_forked_from_an_empty_environment(world):
    store, signing = postgres_store(), key_pair(world.root, "recorder")
    with backend_on(store) as backend:
        team = Team(backend, serve(world, store)[1])
        world.write(APP)
        use(world, team.url, team.token("recorder"))
        world.env |= {"UNSPOOL_SIGNING_KEY": str(signing.private), "PYTHONHASHSEED": "1"}
        service, address = world.serve(sys.executable, "agent.py")
        reply = httpx.get(f"{address}/ask?order-1042", trust_env=False)
        run_id, on_the_server = reply.headers["Unspool-Run-Id"], team.archive("admin")
        until(lambda: on_the_server.version(run_id) and not held_in(spool_of(world)))
        world.kill(service)
        shutil.rmtree(world.root / "home")

        del world.env["UNSPOOL_SIGNING_KEY"]
        world.project = world.project.rename(world.root / "laptop")
        use(world, team.url, team.token("engineer"), home="engineer")
        assert [run["id"] for run in answer(world, "runs", "--tag", "user=u_81")] == [run_id]
        assert world.show("GET /ask")["id"] == run_id
        assert "add --yes" in refusal(world, "replay", run_id)
        verdict = world.verdict("--yes", run=run_id)
        assert verdict["result"] == "identical"
        assert reply.text in verdict["output"]
        assert answer(world, "verify", run_id, "--key", str(signing.public))["signed"]

        branch = world.fork(1, "--system", "Be brief.", run=run_id)
        assert "Be brief." in branch.sent[0]
        assert [run["id"] for run in on_the_server.runs(Query(parent=run_id))] == [branch.id]
        world.assert_branch_replays(branch)
