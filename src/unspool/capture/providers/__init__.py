"""Seams for what providers' SDKs do besides HTTP: finding credentials, and work in native code."""

from __future__ import annotations

import sys
from contextlib import suppress

from unspool.capture.patching import call_seam, on_demand

_SEAMS = {
    "botocore.credentials": "providers.aws:patch_credentials",
    "botocore.session": "providers.aws:patch_session",
    "litellm.llms.bedrock.base_aws_llm": "providers.aws:patch_litellm",
    "google.auth": "providers.google:patch_default",
    "google.auth.credentials": "providers.google:patch_credentials",
    "google.auth._service_account_info": "providers.google:patch_key_files",
    "google.genai._api_client": "providers.google:patch_genai",
    "anthropic._cloud_clients.vertex._client": "providers.google:patch_anthropic",
    "litellm.llms.vertex_ai.vertex_llm_base": "providers.google:patch_litellm",
    "azure.identity": "providers.azure:patch_identity",
    "azure.identity.aio": "providers.azure:patch_identity",
    "openai.lib.azure": "providers.azure:patch_openai",
    "fastuuid": "providers.litellm:patch_ids",
    "litellm.litellm_core_utils.get_model_cost_map": "providers.litellm:patch_price_list",
    "litellm.rust_bridge.runtime": "providers.litellm:patch_native_routes",
    "openai._base_client": "providers.idempotency:patch",
    "anthropic._base_client": "providers.idempotency:patch",
}
_CATCHING_UP = {"botocore.session": "providers.aws:catch_up", "google.auth.credentials": "providers.google:catch_up"}


def install() -> None:
    on_demand(_SEAMS)


def catch_up() -> None:
    """Note what a service's start-up found out before the seams were in, as its replay will ask for that too."""
    for library in _CATCHING_UP.keys() & sys.modules.keys():
        with suppress(Exception):  # a broken configuration is the program's to report
            call_seam(_CATCHING_UP[library], sys.modules[library])
