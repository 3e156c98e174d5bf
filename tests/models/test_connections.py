"""Keys, headers, clients and clouds. Every credential here is a dummy, and every address is on loopback."""

import asyncio
import datetime
import ipaddress
import itertools
import ssl
from decimal import Decimal

import pytest
from anthropic import AsyncAnthropic, AsyncAnthropicBedrock, AsyncAnthropicVertex
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.oauth2.credentials import Credentials
from openai import AsyncAzureOpenAI, AsyncOpenAI, OpenAI

from swarm import AnthropicModel, Attachment, Budget, OpenAIModel, SwarmError, model
from swarm.events import ModelStarted
from swarm.models import hosted
from tests.kit import free_port, recorder
from tests.models.kit import alone
from tests.servers.provider import CLOUDS, KEY, WIRES, Failure, Stall, Turn, model_at, provider

EVERYWHERE = [*WIRES, *CLOUDS]
SONNET = "claude-sonnet-5"  # $2 and $10 for a million tokens
TOKEN = f"eyJ0eXAiOiJKV1QifQ.{KEY}.dummy"  # shaped as Azure's are
USED = Turn("Done.", usage=(1_000, 0, 0, 100))


@pytest.fixture
def ambient(monkeypatch):
    """What a shell may hold for OpenAI and Anthropic alone."""
    for sdk in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "authorization: Bearer private-1\nX-Team: private-2")
    for name in ("ORG_ID", "PROJECT_ID", "ADMIN_KEY", "API_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    for name in ("AUTH_TOKEN", "API_KEY"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", f"private-{name}")


@pytest.mark.parametrize("wire", EVERYWHERE)
async def test_what_the_environment_holds_for_one_provider_reaches_no_other(server, wire, run, ambient):
    server.script = [Turn("Done.")]
    assert (await run(alone(server.model(wire)))).answer == "Done."
    assert ("private" in str(server.headers), KEY in str(server.headers)) == (False, True)


@pytest.mark.parametrize("name", ["openai", "anthropic"])
async def test_providers_own_headers_still_reach_it(server, run, ambient, monkeypatch, name):
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", server.url)
    server.script = [Turn("Done.")]
    await run(alone(f"{name}:some-model"))
    assert server.headers["x-team"] == "private-2"


@pytest.mark.parametrize("wire", EVERYWHERE)
async def test_headers_are_sent_and_kept_out_of_errors(server, wire, run):
    server.script = [Failure(403, "gateway-secret is not allowed")]
    result = await run(alone(server.model(wire, headers={"X-Gateway": "Bearer gateway-secret"})))
    assert server.headers["x-gateway"] == "Bearer gateway-secret"
    assert ("is not allowed" in result.gaps[0], "gateway-secret" in result.to_json()) == (True, False)


async def test_authorization_header_stands_in_for_the_key(server, wire, run):
    server.script = [Turn("Done.")]
    await run(alone(server.model(wire, api_key=None, key_variable="UNSET", headers={"authorization": "Basic dummy"})))
    assert server.headers.get_all("authorization") == ["Basic dummy"]


async def test_headers_do_not_follow_a_redirect(server, wire, run):
    with provider() as elsewhere:
        server.script = [Failure(307, headers={"location": f"{elsewhere.url}/v1/messages"})]
        result = await run(alone(server.model(wire, headers={"X-Gateway": "gateway-secret"})))
    assert (elsewhere.bodies, result.usage.tokens, "redirects" in result.gaps[0]) == ([], 0, True)


@pytest.mark.parametrize("wire", EVERYWHERE)
@pytest.mark.parametrize("is_async", [False, True])
async def test_key_function_is_asked_for_each_attempt_and_its_key_kept_out_of_errors(server, wire, run, is_async):
    keys = (f"dummy-token-{n}" for n in itertools.count())
    seen = []

    async def renew():
        return next(keys)

    def script(body):
        seen.append(server.headers["authorization"])
        return Turn(calls=[("c1", "look", "{}")]) if len(seen) == 1 else Failure(401, "dummy-token-1 has expired")

    server.script = script
    result = await run(alone(server.model(wire, api_key=renew if is_async else keys.__next__), recorder("look")[0]))
    assert seen == ["Bearer dummy-token-0", "Bearer dummy-token-1"]
    assert ("has expired" in result.gaps[0], "dummy-token" in result.to_json()) == (True, False)


@pytest.mark.parametrize(
    ("key", "gap"), [(lambda: 1 / 0, "raised ZeroDivisionError"), (lambda: None, "no key"), ("dum\nmy", "line break")]
)
async def test_unusable_key_is_named_and_nothing_is_sent(server, wire, run, key, gap):
    result = await run(alone(server.model(wire, api_key=key)))
    assert (server.bodies, result.usage.tokens, gap in result.gaps[0]) == ([], 0, True)


async def test_query_of_a_base_url_stays_a_query(server, run):
    server.script = [Turn("Done.")]
    await run(alone(OpenAIModel("m", base_url=f"{server.url}/openai/deployments/m?api-version=2024-10-21")))
    assert server.path == "/openai/deployments/m/chat/completions?api-version=2024-10-21"


@pytest.mark.parametrize(
    ("address", "options", "path", "header"),
    [
        ("", {}, "/openai/v1/responses", "authorization"),
        ("/openai/v1/", {"api": "chat"}, "/openai/v1/chat/completions", "authorization"),
        ("/", {"api_version": "V"}, "/openai/deployments/gpt-5.4/chat/completions?api-version=V", "api-key"),
        ("", {"api_version": "V", "api": "responses"}, "/openai/responses?api-version=V", "api-key"),
        ("/openai/deployments/d/chat/completions?api-version=V", {}, None, "api-key"),
    ],
)
async def test_azure_is_found_from_any_form_of_its_address(server, run, monkeypatch, address, options, path, header):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + address)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    server.script = [USED]
    result = await run(alone(model("azure:gpt-5.4", **options)), budget=Budget(spend=1))
    assert (server.path, KEY in server.headers[header]) == (path or address, True)
    assert (result.usage.spend, "max_tokens" in server.bodies[0]) == (Decimal("0.004"), False)


async def test_bedrock_signs_with_the_keys_in_the_environment(server, run, monkeypatch):
    for name, value in {"REGION": "eu-west-1", "ACCESS_KEY_ID": "DUMMYID", "SECRET_ACCESS_KEY": "dummy"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server.script = [USED]
    result = await run(alone(model(f"bedrock:us.anthropic.{SONNET}", base_url=server.url)), budget=Budget(spend=1))
    assert server.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=DUMMYID/")
    assert server.path.startswith(f"/model/us.anthropic.{SONNET}/invoke")
    assert result.usage.spend == Decimal("0.0033")


@pytest.mark.parametrize(
    ("name", "region", "path", "spend"),
    [
        (SONNET, "global", f"publishers/anthropic/models/{SONNET}:", "0.003"),
        (SONNET, "us-east5", f"publishers/anthropic/models/{SONNET}:", "0.0033"),
        ("gemini-3.5-flash", "global", "endpoints/openapi/chat/completions", "0.0024"),
    ],
)
async def test_vertex_is_priced_by_its_region(server, run, monkeypatch, name, region, path, spend):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", KEY)
    server.script = [USED]
    chosen = model(f"vertex:{name}", base_url=f"{server.url}/v1", region=region)
    result = await run(alone(chosen), budget=Budget(spend=1))
    assert server.path.startswith(f"/v1/projects/p/locations/{region}/{path}")
    assert (server.headers["authorization"], result.usage.spend) == (f"Bearer {KEY}", Decimal(spend))


@pytest.mark.parametrize("wire", ["bedrock", "vertex"])
async def test_clouds_token_counter_bounds_a_file(server, wire, run):
    server.script = [Turn("Done.")]
    server.count = lambda body: 3_000
    result = await run(alone(server.model(wire)), attachments=[Attachment(b"%PDF", "application/pdf")])
    assert 3_000 <= result.trace.of(ModelStarted)[0].input_bound < 5_000


@pytest.mark.parametrize(
    ("wire", "options", "way_out"),
    [
        ("azure", {"api_key": None}, "Set AZURE_OPENAI_API_KEY"),
        ("bedrock", {"api_key": None}, "client=AsyncAnthropicBedrock()"),
        ("bedrock", {"region": None}, "Set AWS_REGION"),
        ("vertex", {"api_key": None}, "Set GOOGLE_OAUTH_ACCESS_TOKEN"),
        ("vertex", {"project": None}, "Set GOOGLE_CLOUD_PROJECT"),
    ],
)
async def test_cloud_preset_names_what_it_lacks_and_searches_for_nothing(server, wire, run, options, way_out):
    result = await run(alone(server.model(wire, **options)))
    assert (server.bodies, result.usage.tokens, way_out in result.gaps[0]) == ([], 0, True)


def azure(url):
    client = AsyncAzureOpenAI(azure_endpoint=url, api_version="2024-10-21", azure_ad_token_provider=lambda: TOKEN)
    return OpenAIModel("gpt-5.4", client=client)


def bedrock(url):
    keys = {"aws_access_key": "DUMMYID", "aws_secret_key": "dummy", "aws_session_token": KEY}
    client = AsyncAnthropicBedrock(aws_region="us-east-1", base_url=url, **keys)
    return model(f"bedrock:global.anthropic.{SONNET}", client=client)


def vertex(url):
    client = AsyncAnthropicVertex(region="us-east5", project_id="p", credentials=Credentials(KEY), base_url=url)
    return AnthropicModel(SONNET, client=client)


def deepseek(url):
    return model("deepseek:v4", client=AsyncOpenAI(base_url=url, api_key=KEY))


@pytest.mark.parametrize(("make", "spend"), [(azure, "0.004"), (bedrock, "0.003"), (vertex, "0.0033"), (deepseek, "0")])
async def test_users_client_is_priced_as_its_cloud_and_retries_nothing_itself(server, run, ambient, make, spend):
    server.script = [Failure(429), USED]
    result = await run(alone(make(server.url)))
    assert (result.answer, result.usage.calls, result.usage.spend) == ("Done.", 2, Decimal(spend))
    assert ("private" in str(server.headers), KEY in str(server.headers)) == (False, True)


@pytest.mark.parametrize("make", [azure, bedrock, vertex, deepseek])
def test_users_client_serves_one_event_loop_after_another_and_its_token_stays_out_of_errors(server, make):
    server.script = [Turn("Done."), Failure(401, f"{TOKEN if make is azure else KEY} has expired")]
    team = alone(make(server.url))
    first, second = (asyncio.run(team.run("go")) for _ in range(2))
    assert (first.answer, second.usage.calls) == ("Done.", 1)
    assert ("has expired" in second.gaps[0], KEY in second.to_json()) == (True, False)


async def test_client_whose_credentials_cannot_be_renewed_costs_nothing(server, run):
    client = AsyncAnthropicVertex(region="global", project_id="p", credentials=Credentials(None), base_url=server.url)
    result = await run(alone(AnthropicModel(SONNET, client=client)))
    assert (result.usage.calls, result.usage.tokens, "no usable credentials" in result.gaps[0]) == (1, 0, True)


async def test_users_client_is_left_as_it_was_and_has_no_price_at_an_unknown_address(server, run):
    client = AsyncAnthropic(base_url=server.url, api_key=KEY, max_retries=5)
    server.script = [Turn("Done.")]
    chosen = AnthropicModel(SONNET, client=client)
    await run(alone(chosen))
    assert (client.max_retries, client.is_closed(), chosen.price) == (5, False, None)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda url: OpenAIModel("m", client=OpenAI(base_url=url, api_key=KEY)), "Give an async client"),
        (lambda url: OpenAIModel("m", client=AsyncAnthropic(base_url=url, api_key=KEY)), "of the openai SDK"),
        (lambda url: OpenAIModel("m", client=AsyncOpenAI(base_url=url, api_key=KEY), api_key=KEY), "Leave out"),
        (lambda url: OpenAIModel("m", headers={"X-Key": "a\r\nb"}), "'X-Key' cannot be sent"),
        (lambda url: OpenAIModel("m", api_key=b"dummy"), "Give text"),
    ],
)
def test_mistake_in_a_client_or_its_credentials_raises_with_the_way_out(server, make, message):
    with pytest.raises(SwarmError, match=message):
        make(server.url)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_proxy_that_wants_credentials_is_named_once_and_costs_nothing(server, wire, run, monkeypatch, scheme):
    monkeypatch.setenv(f"{scheme.upper()}_PROXY", server.url)
    server.script = [Failure(407)]
    result = await run(alone(model_at(f"{scheme}://127.0.0.1:{free_port()}", wire)))
    assert (result.usage.calls, result.usage.tokens, "proxy" in result.gaps[0]) == (1, 0, True)


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for loopback, and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file = tmp_path / "loopback.pem"
    file.write_bytes(signed.public_bytes(pem) + private)
    return file


async def test_untrusted_certificate_is_named_and_the_advice_works(wire, run, certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with provider(tls) as server:
        server.script = [Turn("Done.")]
        result = await run(alone(server.model(wire)))
        assert (result.usage.calls, result.usage.tokens) == (1, 0)
        assert "is not trusted (self" in result.gaps[0] and "SSL_CERT_FILE" in result.gaps[0]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await run(alone(server.model(wire)))).answer == "Done."


@pytest.mark.parametrize("stall", [Stall("text/event-stream", b": wait\n\n"), Stall("application/json", b"\n")])
async def test_server_that_only_keeps_the_connection_alive_times_out(server, wire, run, stall, monkeypatch):
    monkeypatch.setattr(hosted, "_CONNECT_TIMEOUT", 0.5)
    server.script = [stall]
    result = await run(alone(server.model(wire, timeout=0.2, retries=0)))
    assert "did not answer within 0.2 s" in result.gaps[0]
    assert result.usage.tokens == result.trace.of(ModelStarted)[0].reserved.tokens
