import json
import socket
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from support.keys import readable_in
from support.team import team_on
from unspool.archives.grants import digest_of
from unspool.model.errors import UnspoolError
from unspool.server.team.signing_in import routes
from unspool.server.team.signing_in.config import SECRET_VARIABLE

jwt = pytest.importorskip("jwt")

PUBLIC_URL = "https://unspool.example.com"
SECRET = "a-secret-of-the-client-that-is-long"
RULES = """
[[signin.rules]]
emails = ["Kay@example.com"]
role = "admin"
[[signin.rules]]
groups = ["oncall"]
project = "shop"
role = "engineer"
scopes = ["clinic"]
[[signin.rules]]
domains = ["example.com"]
role = "viewer"
"""


def settings(issuer="https://id.example.com"):
    return f'[signin]\nissuer = "{issuer}"\nclient_id = "unspool"\npublic_url = "{PUBLIC_URL}"\n{RULES}'


@contextmanager
def copies(folder, text, count=1, secret=SECRET):
    (folder / "unspool.toml").write_text(text)
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.setenv(SECRET_VARIABLE, secret)
            patch.setattr(routes, "_PER_SECOND", 1000)
            teams = [stack.enter_context(team_on(folder / "store")) for _ in range(count)]
        yield teams


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def query_of(address):
    return dict(parse_qsl(address.partition("?")[2]))


def cookie_of(answer):
    return {"Cookie": answer.headers["set-cookie"].partition(";")[0]}


def bearing(answer):
    assert answer.status_code == 303, answer.text
    return {"Authorization": f"Bearer {query_of(answer.headers['location'])['token']}"}


@pytest.mark.needs("authlib", "flask")
def test_a_sign_in_begins_on_one_copy_and_ends_on_another(tmp_path, http, monkeypatch):
    from support.identity import identity_provider

    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    person = {"sub": "u17", "email": "dev@example.com", "email_verified": True, "groups": ["oncall"]}
    with (
        identity_provider("unspool", SECRET, f"{PUBLIC_URL}/auth/callback", person) as issuer,
        copies(tmp_path, settings(issuer), 2) as (one, other),
    ):
        assert http.get(f"{one.url}/auth").json() == {"sign_in": True}
        begun = http.get(f"{one.url}/auth/login")
        back = urlsplit(http.get(begun.headers["location"]).headers["location"])
        callback = f"{other.url}{back.path}?{back.query}"
        ended = http.get(callback, headers=cookie_of(begun))

        token = query_of(ended.headers["location"])["token"]
        assert ended.headers["location"] == f"/#/runs?token={token}"
        assert {"HttpOnly", "Secure", "SameSite=lax", "Max-Age=600"} < set(begun.headers["set-cookie"].split("; "))
        assert "Max-Age=0" in ended.headers["set-cookie"]
        member = http.get(f"{one.url}/api/v1/about", headers=bearing(ended)).json()["team"]
        assert (member["user"], member["projects"]) == ("dev@example.com", ["default", "shop"])
        grant = one.backend.grant_of(digest_of(token))
        assert grant.expires - grant.created == timedelta(hours=12)
        assert token.encode() not in readable_in(tmp_path)
        assert grant.id in json.dumps(one.client("auditor", "shop").get("access", actions="token"))

        assert "used up" in http.get(callback, headers=cookie_of(begun)).text
        assert http.post(f"{other.url}/api/v1/logout", headers=bearing(ended)).json()["revoked"]
        assert http.get(f"{one.url}/api/v1/about", headers=bearing(ended)).status_code == 401


class Provider(HTTPServer):
    """One that a test can make misbehave."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Asked)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.key, self.claims, self.user, self.described = ec.generate_private_key(ec.SECP256R1()), {}, {}, {}
        self.sign = lambda claims: jwt.encode(claims, self.key, "ES256", {"kid": "k"})

    def answer(self, path, form, authorization):
        if path == "/keys":
            public = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            shared = jwt.algorithms.HMACAlgorithm.to_jwk(SECRET, as_dict=True)
            return {"keys": [shared, public | {"kid": "k"}]}
        if path == "/user":
            return self.user if authorization == "Bearer access" else {}
        if path != "/token":
            paths = {"authorization_endpoint": "in", "token_endpoint": "token", "jwks_uri": "keys"}
            paths["userinfo_endpoint"] = "user"
            return {"issuer": self.url} | {name: f"{self.url}/{each}" for name, each in paths.items()} | self.described
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        is_the_client = form.get("client_secret") == SECRET
        if not self.described:
            is_the_client = authorization == f"Basic {b64encode(f'unspool:{SECRET}'.encode()).decode()}"
        if not is_the_client or (challenge, "S256") != tuple(self.asked[f"code_challenge{n}"] for n in ("", "_method")):
            return {"error": "invalid_grant"}
        now = int(time.time())
        claims = {"iss": self.url, "aud": "unspool", "sub": "u1", "iat": now, "exp": now + 300}
        claims |= {"nonce": self.asked["nonce"], "email": "dev@example.com", "email_verified": True} | self.claims
        return {"id_token": self.sign({k: v for k, v in claims.items() if v is not None}), "access_token": "access"}


class _Asked(BaseHTTPRequestHandler):
    def do_GET(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        answer = self.server.answer(self.path, form, self.headers["Authorization"])
        self.send_response(400 if "error" in answer else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Site:
    def __init__(self, team, provider, http):
        self.team, self.provider, self.http = team, provider, http

    def begin(self, fragment=""):
        begun = self.http.get(f"{self.team.url}/auth/login", params={"next": fragment})
        self.provider.asked = query_of(begun.headers.get("location", ""))
        return begun

    def finish(self, headers, **query):
        query = {"code": "code", "state": self.provider.asked["state"]} | query
        return self.http.get(f"{self.team.url}/auth/callback", params=query, headers=headers)

    def sign_in(self, fragment="", **claims):
        self.provider.claims = claims
        return self.finish(cookie_of(self.begin(fragment)))

    def rights(self, **claims):
        if (ended := self.sign_in(**claims)).status_code == 403:
            return []
        grant = self.team.backend.grant_of(digest_of(query_of(ended.headers["location"])["token"]))
        return [(right.project, right.role, *right.scopes) for right in grant.rights]

    @contextmanager
    def issuing_nothing(self):
        before = self.team.backend.grants()
        yield
        assert self.team.backend.grants() == before


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory, http):
    with Provider() as provider, copies(tmp_path_factory.mktemp("site"), settings(provider.url)) as (team,):
        threading.Thread(target=provider.serve_forever, args=(0.05,), daemon=True).start()
        yield Site(team, provider, http)
        provider.shutdown()


@pytest.fixture
def site(shared_site, monkeypatch):
    monkeypatch.setattr("unspool.server.team.signing_in.provider._DESCRIBED_FOR", -1)
    shared_site.provider.reset()
    return shared_site


@pytest.mark.parametrize(
    ("claims", "rights"),
    [
        ({}, [("default", "viewer")]),
        ({"email": "kay@EXAMPLE.com"}, [("default", "admin")]),
        ({"email": "\N{KELVIN SIGN}ay@example.com"}, [("default", "viewer")]),
        ({"groups": ["sales", "oncall"]}, [("shop", "engineer", "clinic"), ("default", "viewer")]),
        ({"email": None, "groups": "oncall"}, [("shop", "engineer", "clinic")]),
        ({"email_verified": False}, []),
        ({"email_verified": "false"}, []),
        ({"email_verified": None}, []),
        ({"email": "dev@not-example.com", "groups": "not-oncall"}, []),
        ({"email": "dev@sub.example.com"}, []),
    ],
)
def test_the_rules_decide_the_rights(site, claims, rights):
    assert site.rights(**claims) == rights


def test_claims_that_the_id_token_lacks_are_asked_for(site):
    site.provider.user = {"sub": "u1", "email": "kay@example.com", "email_verified": True, "groups": ["oncall"]}
    assert site.rights(email=None, email_verified=None) == [("default", "admin"), ("shop", "engineer", "clinic")]
    assert site.rights(email=None, email_verified=None, sub="another") == []


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"iss": "https://other.example.com"}, "another issuer"),
        ({"aud": "other"}, "another client"),
        ({"aud": ["unspool", "other"]}, "another client"),
        ({"azp": "other"}, "another client"),
        ({"exp": 1_000_000}, "has expired"),
        ({"exp": None}, "lacks a claim"),
        ({"sub": None}, "lacks a claim"),
        ({"nonce": "other"}, "another sign-in"),
        ({"nonce": None}, "another sign-in"),
    ],
)
def test_an_id_token_with_a_wrong_claim_is_refused(site, claims, cause):
    with site.issuing_nothing():
        refused = site.sign_in(**claims)
    assert refused.status_code == 401
    assert cause in refused.text


@pytest.mark.parametrize(
    ("sign", "cause"),
    [
        (lambda claims: jwt.encode(claims, None, "none"), "not signed with a private key"),
        (lambda claims: jwt.encode(claims, SECRET, "HS256"), "not signed with a private key"),
        (lambda claims: jwt.encode(claims, ec.generate_private_key(ec.SECP256R1()), "ES256"), "none of the provider's"),
        (lambda claims: "no.token", "malformed"),
    ],
)
def test_an_id_token_that_the_provider_did_not_sign_is_refused(site, sign, cause):
    site.provider.sign = sign
    with site.issuing_nothing():
        assert cause in site.sign_in().text


def test_a_new_key_works_at_once_and_the_old_one_no_longer(site):
    old = site.provider.key
    assert site.sign_in().status_code == 303
    site.provider.reset()
    assert site.sign_in().status_code == 303
    site.provider.sign = lambda claims: jwt.encode(claims, old, "ES256", {"kid": "k"})
    assert site.sign_in().status_code == 401


def test_only_the_browser_that_began_can_finish(site):
    earlier = cookie_of(site.begin())
    earlier_state = site.provider.asked["state"]
    own = cookie_of(site.begin())
    with site.issuing_nothing():
        for refused in (site.finish({}), site.finish(earlier), site.finish(own, state="é"), site.finish(own, state="")):
            assert (refused.status_code, "has not begun" in refused.text) == (400, True)
        assert "code is used up, too old or wrong" in site.finish(earlier, state=earlier_state).text
    assert site.finish(own).status_code == 303


@pytest.mark.parametrize(
    ("fragment", "lands"),
    [
        ("#/runs/01abc?step=3&q=a%20b%26c", "/#/runs/01abc?step=3&q=a%20b%26c&"),
        ("/runs/01abc?%74oken=planted", "/#/runs/01abc?"),
        ("https://other.example.com/", "/#/runs?"),
        ("//other.example.com/", "/#/runs?"),
        ("/é\r\nX: y", "/#/%C3%A9%0D%0AX:%20y?"),
        ("/" + "long" * 500, "/#/runs?"),
    ],
    ids=range(6),
)
def test_it_ends_on_the_page_that_was_asked_for_and_never_on_another_site(site, fragment, lands):
    assert site.sign_in(fragment).headers["location"].partition("token=usp_")[0] == lands


def test_the_providers_refusal_is_told_in_plain_text(site):
    cookie = cookie_of(site.begin())
    assert "(access_denied)" in site.finish(cookie, error="access_denied").text
    refused = site.finish(cookie, error="<b>call us</b>", error_description="call us")
    assert refused.headers["content-type"].startswith("text/plain")
    assert (refused.status_code, "call us" in refused.text) == (403, False)


def test_the_providers_description_is_checked_and_followed(site):
    site.provider.described = {"issuer": "https://other.example.com"}
    assert "another name" in site.begin().text
    site.provider.described = {"token_endpoint": "http://id.example.com/token"}
    assert "not https" in site.begin().text
    site.provider.described = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    assert site.sign_in().status_code == 303


def test_a_provider_that_is_away_is_named_as_the_cause(site):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        site.provider.described = {"token_endpoint": f"http://127.0.0.1:{deaf.getsockname()[1]}/token"}
        refused = site.sign_in()
    assert (refused.status_code, "provider cannot be reached" in refused.text) == (502, True)


def test_without_settings_there_is_no_sign_in(tmp_path, http):
    with copies(tmp_path, "") as (team,):
        assert http.get(f"{team.url}/auth").json() == {"sign_in": False}
        assert http.get(f"{team.url}/auth/login").status_code == 404


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("client_id", "clientid", "did you mean 'client_id'"),
        ("https://id.", "http://id.", "issuer under .signin. is no plain https"),
        (RULES, "", "has no rules"),
        ("[signin]", '[signin]\nexpires = "1y"', "no time up to 7d"),
        ('"viewer"', '"veiwer"', "rule 3 .* did you mean 'viewer'"),
        ('domains = ["example.com"]', "", "rule 3 .* names nobody"),
        ('["example.com"]', '["*.example.com"]', "more than a name"),
        ('["example.com"]', '[""]', "no name"),
        ('["oncall"]', '"oncall"', "rule 2 .* a list"),
        ("Kay@", "", "no whole address"),
    ],
    ids=range(10),
)
def test_a_slip_in_the_settings_stops_the_start(tmp_path, old, new, cause):
    with pytest.raises(UnspoolError, match=cause), copies(tmp_path, settings().replace(old, new)):
        pass


def test_a_missing_secret_stops_the_start(tmp_path):
    with pytest.raises(UnspoolError, match=SECRET_VARIABLE), copies(tmp_path, settings(), secret=""):
        pass
