"""A broker with SASL_SSL and mutual TLS listeners, certificates of its own, and access control."""

import contextlib

import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization as pem

from tests.servers.broker import running_broker
from tests.servers.process import free_port
from tests.support.topics import Topics

PASSWORD, KEY_PASSWORD = "SECRET-login", "SECRET-key"
MODULES = "org.apache.kafka.common.security"
SETTINGS = """
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},{secured}
advertised.listeners=PLAINTEXT://127.0.0.1:{port},{secured}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location={keys}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={keys}/ca.pem
listener.name.ssl.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^.*CN=([a-z]+).*$/$1/,DEFAULT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required \
user_monitor="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
"""


def _key(certificate, password=None):
    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = pem.BestAvailableEncryption(password.encode()) if password else pem.NoEncryption()
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock)


def write_keys(folder):
    """The broker's certificate names 127.0.0.1 alone. It does not know the `other` authority."""
    for prefix, authority in (("other-", trustme.CA()), ("", ours := trustme.CA())):
        authority.cert_pem.write_to_path(folder / f"{prefix}ca.pem")
        client = authority.issue_cert("monitor.test", common_name="monitor")
        client.cert_chain_pems[0].write_to_path(folder / f"{prefix}client.pem")
        (folder / f"{prefix}client.key").write_bytes(_key(client, KEY_PASSWORD))
    broker = ours.issue_cert("127.0.0.1")
    (folder / "broker.pem").write_bytes(_key(broker) + broker.cert_chain_pems[0].bytes())


class Secured:
    def __init__(self, keys):
        self.keys, self.ports = keys, {"SSL": free_port(), "SASL_SSL": free_port()}
        write_keys(keys)

    def settings(self, broker):
        secured = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        more = {"secured": secured, "keys": self.keys, "modules": MODULES, "password": PASSWORD}
        return SETTINGS.format(**vars(broker), **more)

    def admit(self, topics):
        """The user `monitor` gets what docs/security.md says that it needs, and nothing more."""
        self.topics = topics
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            how = admin.ScramCredentialInfo(mechanism, 4096)
            login = admin.UserScramCredentialUpsertion("monitor", how, PASSWORD.encode())
            topics.admin.alter_user_scram_credentials([login])["monitor"].result()
        read = ("PREFIXED", "User:monitor", "*", "READ", "ALLOW")
        rights = [
            admin.AclBinding(*each, *read)
            for each in (("TOPIC", "scores"), ("GROUP", "streamdrift."))
        ]
        for future in topics.admin.create_acls(rights).values():
            future.result()


@contextlib.contextmanager
def running_secured_broker(keys):
    secured = Secured(keys)
    with running_broker(more=secured.settings) as broker:
        secured.admit(Topics(broker.address))
        yield secured
