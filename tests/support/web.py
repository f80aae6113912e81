"""A client of the web API that checks every answer against the server's own OpenAPI document."""

import base64
import json
import re
from contextlib import contextmanager
from functools import cache

import httpx
import jsonschema

from unspool.server.local import serving

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def image_message(*urls):
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [{"type": "text", "text": "Look."}, *parts]}


class Client:
    _document = {"paths": {}, "components": {"schemas": {}}}  # noqa: RUF012

    def __init__(self, url, token):
        self.url, self.token = url, token
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=90)

    def send(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | options.pop("headers", {})
        return self.http.request(method, f"/api/v1/{path}", headers=headers, **options)

    def call(self, method, path, **options):
        answer = self.send(method, path, **options)
        assert answer.is_success, answer.text
        value = json.loads(answer.content, parse_constant=_refuse)
        self._check(method, answer, value)
        return value

    def get(self, path, **query):
        return self.call("GET", path, params=query or None)

    def refused(self, path, status, method="GET", **options):
        answer = self.send(method, path, **options)
        assert answer.status_code == status, answer.text
        error = answer.json()["error"]
        assert "; " in error["message"]
        return error

    def follow(self, job, until=lambda job: False):
        while job["state"] == "running" and not until(job):
            job = self.get(f"jobs/{job['id']}", wait=5)
        return job

    def job(self, kind, **order):
        job = self.follow(self.call("POST", f"jobs/{kind}", json=order))
        _validator(f"/api/v1/jobs/{kind}", "post", 202).validate(job)
        return job

    def _check(self, method, answer, value):
        if not (route := _route_of(method, answer.url.path)):  # `ui` and `serve` each have routes that the other lacks
            document = self.send("GET", "openapi.json").json()
            Client._document["paths"] |= document["paths"]
            Client._document["components"]["schemas"] |= document["components"]["schemas"]
            route = _route_of(method, answer.url.path)
        _validator(route, method.lower(), answer.status_code).validate(value)


def _route_of(method, path):
    routes = (route for route, methods in Client._document["paths"].items() if method.lower() in methods)
    return next((route for route in routes if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), path)), None)


@cache
def _validator(route, method, status):
    schema = Client._document["paths"][route][method]["responses"][str(status)]["content"]["application/json"]["schema"]
    assert schema
    return jsonschema.Draft202012Validator(schema | {"components": Client._document["components"]})


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@contextmanager
def client_of(store, run=None):
    with serving(store, run=run) as site:
        client = Client(site.url, site.token)
        client.site = site
        with client.http:
            yield client
