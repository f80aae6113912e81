"""An OpenID Connect provider on loopback, all of whose checks and tokens are Authlib's. One person is signed in."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import flask
from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2 import rfc6749
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oidc.core import AuthorizationCodeMixin, OpenIDCode, UserInfo
from joserfc.jwk import KeySet
from werkzeug.serving import make_server


class _Client(SimpleNamespace, rfc6749.ClientMixin):
    def get_client_id(self):
        return self.client_id

    def get_allowed_scope(self, scope):
        return scope

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri == self.callback

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method == "client_secret_basic"

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return grant_type == "authorization_code"


class _Code(SimpleNamespace, AuthorizationCodeMixin):
    """Made of the authorization request's parameters."""

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope

    def get_nonce(self):
        return self.nonce

    def get_auth_time(self):
        return None

    get_acr = get_amr = get_auth_time


class _Challenge(CodeChallenge):
    def is_code_challenge_required(self, *_, **__):
        return True


class _Session(rfc6749.AuthorizationSessionMixin):
    def get_user(self):
        return "the person"

    def get_interaction_time(self, request, interaction):
        return time.time()


@contextmanager
def identity_provider(client_id, secret, callback, person):
    """Gives the issuer. Authlib wants AUTHLIB_INSECURE_TRANSPORT set."""
    app, keys, codes = flask.Flask(__name__), KeySet.generate_key_set("RSA", 2048, count=1), {}
    client = _Client(client_id=client_id, secret=secret, callback=callback, client_metadata={})
    http = make_server("127.0.0.1", 0, app)
    issuer = f"http://127.0.0.1:{http.server_port}"

    class Grant(rfc6749.AuthorizationCodeGrant):
        def save_authorization_code(self, code, request):
            codes[code] = _Code(code=code, **request.payload.data)

        def query_authorization_code(self, code, client):
            return codes.get(code)

        def delete_authorization_code(self, authorization_code):
            del codes[authorization_code.code]

        def authenticate_user(self, authorization_code):
            return "the person"

    class IdTokens(OpenIDCode):
        def exists_nonce(self, nonce, request):
            return False

        def get_client_claims(self, client):
            return {"iss": issuer}

        def generate_user_info(self, user, scope, claims):
            return UserInfo(person)

    server = AuthorizationServer(app, {client_id: client}.get, lambda token, request: None, lambda: keys)
    server.register_grant(Grant, [IdTokens(require_nonce=True), _Challenge()])

    @app.get("/.well-known/openid-configuration")
    def describe():
        paths = {"authorization_endpoint": "in", "token_endpoint": "token", "jwks_uri": "keys"}
        return {"issuer": issuer} | {name: f"{issuer}/{path}" for name, path in paths.items()}

    @app.get("/in")
    def authorize():
        grant = server.get_consent_grant(session=_Session())
        return server.create_authorization_response(grant_user="the person", grant=grant)

    app.add_url_rule("/token", "token", lambda: server.create_token_response(), methods=["POST"])
    app.add_url_rule("/keys", "keys", lambda: keys.as_dict(private=False))
    threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield issuer
    finally:
        http.shutdown()
