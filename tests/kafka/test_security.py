"""docs/security.md on a real broker that wants logins and enforces ACLs: SCRAM, mutual TLS and OAUTHBEARER."""

import asyncio
import json
import logging
import os
import re
import subprocess
import sys
import time
import tomllib
from contextlib import closing, suppress
from itertools import islice

import pytest
import trustme
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka import admin as kafka
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

from hedgerow.agent import declare
from hedgerow.client import AsyncKafkaClient, KafkaClient, KafkaSettings, Kind
from hedgerow.errors import HedgerowError
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.kafka.security import CLIENT_SECRET_VARIABLE, KEY_PASSWORD_VARIABLE, PASSWORD_VARIABLE
from hedgerow.runtime.kafka.worker import KafkaWorker
from tests.kafka.support import ADVICE, assert_answered_once, steady_questions, unready
from tests.support.broker import PASSWORD, USERNAME, local_broker, or_skip
from tests.support.deployment import Deployment, until
from tests.support.manual import ROOT, blocks
from tests.support.token_server import AUDIENCE, SECRET, TokenServer

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

PAGE = "docs/security.md"
WORKER_ACLS = re.findall(r"^\| Worker \| (\w+) \| `(\S+)` \| (\w+) \|", (ROOT / PAGE).read_text(), re.MULTILINE)
SCRAM = {"security_protocol": "SASL_SSL", "sasl_mechanism": "SCRAM-SHA-512", "sasl_password": PASSWORD}
OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}

FAUST_APP = """
import json, sys, faust
from hedgerow.faust import KafkaSettings, Topics, credentials

broker, settings = sys.argv.pop(1), KafkaSettings(**json.loads(sys.argv.pop(1)))
app = faust.App(settings.prefix + "-app", broker="kafka://" + broker, broker_credentials=credentials(settings),
                topic_disable_leader=True)
hedgerow = Topics(app, settings.prefix)

@app.task
async def begin():
    await hedgerow.ask("shop", "from-faust", {"a": 0.25})

@app.agent(hedgerow.predictions)
async def decide(answers):
    async for answer in answers:
        print(f"answered {answer.id}")

app.main()
"""


@pytest.fixture(scope="module")
def token_server(tmp_path_factory):
    with TokenServer(tmp_path_factory.mktemp("tokens")) as server:
        yield server


@pytest.fixture
def tokens(token_server):
    token_server.life, token_server.answer, token_server.issued = 600, None, []
    return token_server


@pytest.fixture(scope="module")
def node(token_server):
    listener, package = "listener.name.sasl_ssl", "org.apache.kafka.common.security"
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",  # The plain listener, through which the tests set up and look on.
        "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{package}.scram.ScramLoginModule required;",
        f"{listener}.oauthbearer.sasl.jaas.config": f"{package}.oauthbearer.OAuthBearerLoginModule required;",
        f"{listener}.oauthbearer.sasl.server.callback.handler.class": (
            f"{package}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        f"{listener}.oauthbearer.connections.max.reauth.ms": 3_600_000,  # So a session ends with its token.
        # Kafka 4.1.1's default validator would check neither the signature nor the audience.
        "sasl.oauthbearer.jwt.validator.class": f"{package}.oauthbearer.BrokerJwtValidator",
        "sasl.oauthbearer.jwks.endpoint.url": token_server.keys_url,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    java = [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={token_server.keys_url}"]
    with or_skip(), local_broker(secure=True, quick=True, settings=settings, java=java) as node:
        yield node


@pytest.fixture
def site(node, tmp_path):
    """Its prefix is also the name of a SCRAM user, who has no ACL yet. Its workers use the SASL listener."""
    with Deployment(node.address, tmp_path) as site:
        scram = kafka.ScramCredentialInfo(kafka.ScramMechanism.SCRAM_SHA_512, 4096)
        user = kafka.UserScramCredentialUpsertion(site.prefix, scram, PASSWORD.encode())
        site.admin.alter_user_scram_credentials([user])[site.prefix].result()
        until(lambda: site.admin.describe_user_scram_credentials().result().get(site.prefix), "the user")
        site.broker = node.secure_address
        yield site


def allow(site, acls, user=None):
    """Each ACL is a resource, a name and an operation, as the page writes them."""

    def constant(word):
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).upper()

    def binding(resource, name, operation):
        name = name.replace("hedgerow", site.prefix) if "hedgerow" in name else f"{name}-{site.prefix}"
        where = constant(resource), name.removesuffix("*"), "PREFIXED" if name.endswith("*") else "LITERAL"
        return kafka.AclBinding(*where, f"User:{user or site.prefix}", "*", constant(operation), "ALLOW")

    wanted = [binding(*acl) for acl in acls]
    for creation in site.admin.create_acls(wanted).values():
        creation.result()
    everything = kafka.AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
    until(lambda: set(wanted) <= set(site.admin.describe_acls(everything).result()), "the ACLs")


def teams_own_topics(site):
    """Make the topics and the group that the page's ACLs name. Returns the settings that use them."""
    scores, bridge, decisions = (f"{name}-{site.prefix}" for name in ("scores", "bridge", "decisions"))
    for creation in site.admin.create_topics([kafka.NewTopic(name, 1) for name in (scores, decisions)]).values():
        creation.result()
    for id in ("bridged", "scored"):
        site.producer().produce(scores, json.dumps({"tenant": "team", "id": id, "advice": {"a": 0.5}}))
    site.flush()
    with closing(Consumer(site.client | {"group.id": bridge})) as consumer:
        consumer.commit(offsets=[TopicPartition(scores, 0, 1)], asynchronous=False)
    inputs = [{"topic": scores, "kind": "questions", "start": {"group": bridge}}]
    return {"inputs": inputs, "outputs": {"predictions": decisions}}


def follow_page(site, node, holding, more=""):
    """Write the page's settings file that holds this text, with the site's own names and paths. Returns its table."""
    [text] = [block.text for block in blocks(PAGE, "toml") if holding in block.text]
    (site.folder / "ca.pem").write_bytes(node.ca_file.read_bytes())
    text = text.replace("/etc/hedgerow", str(site.folder)).replace('"hedgerow"', f'"{site.prefix}"')
    text = text.replace("[kafka]\n", f'[kafka]\nprefix = "{site.prefix}"\n') + more
    (site.folder / "settings.toml").write_text(text)
    return tomllib.loads(text)["kafka"]


def start_worker(site, **environment):
    worker = site.worker()
    worker.arguments += ["--log-level", "debug"]
    return worker.start(env=os.environ | environment).ready()


def assert_serves(site, worker):
    status, answer = worker.request("POST", "/v1/questions", {"tenant": "acme", "id": 1, "advice": {"a": 0.25}})
    assert (status, answer["prediction"]) == (200, 0.25)
    site.send("labels", {"tenant": "acme", "id": 1, "label": 1})
    site.drain()
    assert site.latest()["acme"]["rounds"] == 1


def run_command(site, *arguments, **environment):
    command = [sys.executable, "-m", "hedgerow", *arguments, "--broker", site.broker, "--config", "settings.toml"]
    return subprocess.check_output(command, cwd=site.folder, env=os.environ | environment, text=True)


def send_table(site, **environment):
    (site.folder / "table.csv").write_text("a,b,label\n0,1,1\n1,0,0\n")
    run_command(site, "send", "table.csv", "--tenant", "sent", **environment)


async def run_worker(address, folder, settings):
    """Until it fails, with a question to answer."""

    async def ask():
        with suppress(HedgerowError):
            await worker.submit(Kind.QUESTION, [("acme", b'{"tenant":"acme","id":1,"advice":{"a":1}}')])

    async with KafkaWorker(declare, address, folder, EngineConfig(), settings) as worker:
        asking = asyncio.create_task(ask())
        try:
            await asyncio.wait_for(worker.wait(), 60)
        finally:
            asking.cancel()


def test_a_worker_and_an_application_work_by_scram_with_the_least_acls(node, site):
    own = teams_own_topics(site)
    [scores] = own["inputs"]
    more = f'''outputs.predictions = "{own["outputs"]["predictions"]}"
    [[kafka.inputs]]
    topic = "{scores["topic"]}"
    kind = "questions"
    start.group = "{scores["start"]["group"]}"
    '''
    follow_page(site, node, "SCRAM-SHA-512", more)
    allow(site, [("Topic", "scores", "Read")])
    assert '"id":"scored"' in run_command(site, "preview", **{PASSWORD_VARIABLE: PASSWORD})
    allow(site, WORKER_ACLS)
    worker = start_worker(site, **{PASSWORD_VARIABLE: PASSWORD + "\n"})
    assert_serves(site, worker)

    login = {"security_protocol": "SASL_SSL", "sasl_username": USERNAME, "sasl_password": PASSWORD}
    with KafkaClient(site.broker, KafkaSettings(prefix=site.prefix, ca_file=node.ca_file, **login, **own)) as client:
        with pytest.raises(HedgerowError, match=f"needs Describe on the topic {site.topic('questions')}"):
            client.ask("shop", 2, ADVICE)
        allow(site, [("Topic", "hedgerow.questions", "Read"), ("Topic", "hedgerow.regret", "Write")], USERNAME)
        with pytest.raises(HedgerowError, match=f"needs Write on the topic {site.topic('questions')}"):
            client.ask("shop", 2, ADVICE)
        with pytest.raises(HedgerowError, match=f"needs Read on the topic {site.topic('regret')}"):
            next(client.records(idle=30))
        allow(site, [("Topic", "hedgerow.labels", "Write"), ("Topic", "decisions", "Read")], USERNAME)
        client.label("acme", 1, 1)
        answers = {answer.id: answer.prediction for answer in islice(client.predictions(idle=30), 2)}
        assert answers == {"scored": 0.5, "1": 0.25}
    assert worker.stop() == 0
    assert PASSWORD not in worker.log.read_text()


@pytest.mark.parametrize("acl", WORKER_ACLS, ids=" ".join)
async def test_a_worker_names_the_acl_that_it_lacks(node, site, acl):
    allow(site, [other for other in WORKER_ACLS if other != acl])
    login = SCRAM | {"sasl_username": site.prefix, "ca_file": node.ca_file}
    settings = KafkaSettings(prefix=site.prefix, partitions=1, **login, **teams_own_topics(site))
    resource, name, operation = acl
    place = f"on the {resource.replace('Id', ' id').lower()} {site.prefix if 'hedgerow' in name else name}"
    with pytest.raises(HedgerowError, match=f"needs ({operation} {place}|Describe {place}.* comes with .*{operation})"):
        await run_worker(site.broker, site.folder, settings)


def test_a_worker_and_a_command_work_by_mutual_tls_with_an_encrypted_key(node, site):
    issued = node.authority.issue_cert("worker.invalid", common_name=site.prefix)
    issued.cert_chain_pems[0].write_to_path(site.folder / "worker.pem")
    key, encryption = issued.private_key_pem.bytes(), pem.BestAvailableEncryption(PASSWORD.encode())
    key = pem.load_pem_private_key(key, None).private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption)
    (site.folder / "worker.key").write_bytes(key)
    table, site.broker = follow_page(site, node, "worker.pem"), node.tls_address
    with pytest.raises(HedgerowError, match=f"worker.key is encrypted: set .{KEY_PASSWORD_VARIABLE}"):
        KafkaClient(site.broker, KafkaSettings(**table)).label("acme", 1, 1)
    allow(site, WORKER_ACLS)
    worker = start_worker(site, **{KEY_PASSWORD_VARIABLE: PASSWORD})
    send_table(site, **{KEY_PASSWORD_VARIABLE: PASSWORD})
    assert_serves(site, worker)
    assert site.latest()["sent"]["rounds"] == 2


def test_a_worker_and_a_client_outlive_their_tokens_and_the_absence_of_the_token_server(node, site, tokens, caplog):
    caplog.set_level(logging.DEBUG)
    tokens.life = 5
    table = follow_page(site, node, "token_url", f'ca_file = "{tokens.ca_file}"\n')
    file = site.folder / "settings.toml"
    file.write_text(file.read_text().replace(table["oauth"]["token_url"], tokens.url))
    allow(site, WORKER_ACLS)
    worker = start_worker(site, **{CLIENT_SECRET_VARIABLE: SECRET})
    before, ends = len(worker.log.read_text()), time.monotonic() + 2.2 * tokens.life
    settings, asked = KafkaSettings(**table | {"oauth": tokens.settings(site.prefix)}), 0
    with KafkaClient(site.broker, settings) as client, steady_questions(site) as sent:
        while time.monotonic() < ends:
            assert (
                worker.request("POST", "/v1/questions", {"tenant": "t0", "id": -asked - 1, "advice": ADVICE})[0] == 200
            )
            client.ask("t1", -asked - 2, ADVICE)
            asked += 2
            time.sleep(0.3)
        later = worker.log.read_text()[before:]
        assert [word for word in ("starts over", "assigned shards") if word in later] == []
        tokens.answer = 503, {"error": "temporarily_unavailable"}
        assert "token server" in unready(worker, "status 503")
        tokens.life, tokens.answer = 600, None
        worker.ready()
    site.drain()
    assert_answered_once(site, range(-asked, len(sent)))
    assert worker.stop() == 0
    logs = worker.log.read_text() + caplog.text
    assert "ProduceRequest" in logs and [it for it in (SECRET, *tokens.issued) if it[:60] in logs] == []


def test_a_signer_of_msks_form_logs_in_a_worker_a_command_and_a_faust_app(node, site, tokens):
    package = site.folder / "aws_msk_iam_sasl_signer"  # It comes first on the path, and knows nothing of AWS.
    package.mkdir()
    (package / "__init__.py").touch()
    signed = tokens.sign(site.prefix), int(1000 * (time.time() + tokens.life))
    (package / "MSKAuthTokenProvider.py").write_text(f"def generate_auth_token(region):\n    return {signed!r}\n")
    path = {"PYTHONPATH": os.pathsep.join([str(site.folder), *sys.path]), "SSL_CERT_FILE": str(node.ca_file)}
    table = follow_page(site, node, "MSKAuthTokenProvider")
    allow(site, [*WORKER_ACLS, ("Group", "hedgerow-app", "Read")])
    worker = start_worker(site, **path)
    send_table(site, **path)
    assert_serves(site, worker)
    assert site.latest()["sent"]["rounds"] == 2
    script, log = site.folder / "shop.py", site.folder / "shop.log"
    script.write_text(FAUST_APP)
    with log.open("w") as output:
        command = [sys.executable, script, site.broker, json.dumps(table), "worker", "--without-web"]
        app = subprocess.Popen(command, cwd=site.folder, env=os.environ | path, stdout=output, stderr=output)
    try:
        until(lambda: app.poll() is not None or "answered from-faust" in log.read_text(), "the Faust app's answer", 60)
        assert app.poll() is None, log.read_text()
    finally:
        app.kill()
        app.wait()


async def test_a_wrong_credential_certificate_or_protocol_is_named(node, site, tokens, tmp_path):
    stranger = trustme.CA()
    stranger.cert_pem.write_to_path(tmp_path / "other.pem")
    stranger.issue_cert("worker.invalid").private_key_and_cert_chain_pem.write_to_path(tmp_path / "stranger.pem")
    forged = tokens.sign(site.prefix, key=rsa.generate_private_key(65537, 2048))
    scram, oauth = (it | {"ca_file": node.ca_file} for it in (SCRAM | {"sasl_username": site.prefix}, OAUTH))
    tls = {"security_protocol": "SSL", "ca_file": node.ca_file}
    for settings, message in [
        (scram | {"sasl_password": "guess"}, "cannot log in .*invalid credentials"),
        (scram | {"sasl_mechanism": "PLAIN"}, "cannot log in .*Invalid username or password"),
        (scram | {"sasl_mechanism": "SCRAM-SHA-256"}, "cannot log in .*does not offer .* SCRAM-SHA-256"),
        (scram | {"ca_file": tmp_path / "other.pem"}, "cannot log in .*certificate verify failed"),
        (scram | {"ca_file": tmp_path / "absent.pem"}, "cannot load the certificates"),
        (oauth | {"oauth": tokens.settings(client_secret="guess")}, "cannot log in .*status 401 .invalid_client"),
        (oauth | {"oauth": tokens.settings(arguments={"audience": "other"})}, "cannot log in .*refused the token"),
        (oauth | {"oauth": {"provider": lambda: forged}}, "cannot log in .*refused the token: .*invalid_token"),
        (tls, "wants a client.* certificate"),
        (tls | {"cert_file": tmp_path / "stranger.pem"}, "wants a client.* certificate"),
        ({}, "that its listener speaks PLAINTEXT"),
    ]:
        address = node.tls_address if settings.get("security_protocol") == "SSL" else node.secure_address
        with pytest.raises(HedgerowError, match=message) as of_worker:
            await run_worker(address, tmp_path, KafkaSettings(connect_timeout=0, **settings))
        with pytest.raises(HedgerowError, match=message) as of_client:
            async with AsyncKafkaClient(address, KafkaSettings(**settings)) as client:
                await client.ask("acme", 1, ADVICE)
        shown = f"{of_worker.value} {of_client.value}"
        assert [it for it in ("guess", PASSWORD, SECRET, *tokens.issued) if it in shown] == []
