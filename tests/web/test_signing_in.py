import pytest

from support.browser import expect
from support.servers import free_port
from support.team import team_on

SETTINGS = """
[signin]
issuer = "{issuer}"
client_id = "unspool"
public_url = "{url}"
rules = [{{ domains = ["example.com"], role = "viewer" }}]
"""


@pytest.mark.needs("authlib", "flask")
def test_the_button_leads_through_the_provider_and_back_to_the_same_place(tab, tmp_path, monkeypatch):
    from support.identity import identity_provider

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    monkeypatch.setenv("UNSPOOL_SIGNIN_SECRET", "swordfishes")
    url = f"http://127.0.0.1:{(port := free_port())}"
    person = {"sub": "u17", "email": "dev@example.com", "email_verified": True}
    tab.allow_status(401)
    with identity_provider("unspool", "swordfishes", f"{url}/auth/callback", person) as issuer:
        (tmp_path / "unspool.toml").write_text(SETTINGS.format(issuer=issuer, url=url))
        with team_on(tmp_path / "store", port=port):
            tab.page.goto(f"{url}/#/metrics")
            tab.page.get_by_role("button", name="Sign in").click()
            expect(tab.page.get_by_role("button", name="dev@example.com")).to_be_visible()
            assert tab.page.url == f"{url}/#/metrics"
            tab.page.goto("about:blank")
