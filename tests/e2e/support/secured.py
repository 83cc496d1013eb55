"""One broker with a listener for each way to authenticate, where nothing is allowed without an ACL."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confluent_kafka import admin as api

from .certificates import Authority
from .cluster import Cluster
from .kafka import Kafka, finish
from .pipeline import Pipeline
from .processes import HOST, free_port, wait_for
from .token_server import AUDIENCE, ISSUER, TokenServer

#: The gate's name under every mechanism. With no authentication a client is the superuser.
USER = "gate"

_PROTOCOLS = {"tls": "SSL", "mtls": "SSL", "sasl": "SASL_SSL"}
_SECURITY = "org.apache.kafka.common.security"


@dataclass(frozen=True)
class SecuredBroker:
    #: A superuser's view, for setting up and checking.
    kafka: Kafka
    #: The address of each listener: `tls`, `mtls` and `sasl` (PLAIN, SCRAM and OAUTHBEARER).
    listeners: dict[str, str]
    authority: Authority
    tokens: TokenServer
    password: str

    def allow(self, resource: str, name: str, *operations: str, user: str = USER, prefix: bool = False) -> None:
        """Names are those of Kafka's ACLs: `allow("TOPIC", "usage.raw", "READ", "DESCRIBE_CONFIGS")`."""
        pattern = api.ResourcePatternType.PREFIXED if prefix else api.ResourcePatternType.LITERAL
        place = (api.ResourceType[resource], name, pattern, f"User:{user}", "*")
        acls = [api.AclBinding(*place, api.AclOperation[op], api.AclPermissionType.ALLOW) for op in operations]
        finish(self.kafka.admin.create_acls(acls))
        wait_for(lambda: set(acls) <= set(self._acls(place)), "the broker to learn of the ACLs", interval=0.02)

    def _acls(self, place: tuple[Any, str, Any, str, str]) -> list[api.AclBinding]:
        anything = api.AclBindingFilter(*place, api.AclOperation.ANY, api.AclPermissionType.ANY)
        return list(self.kafka.admin.describe_acls(anything).result())

    def admit(self, pipeline: Pipeline, user: str = USER) -> None:
        """Lets the gate read its input and use its own topics, groups and transactions, and nothing of the cluster."""
        self.allow("TOPIC", pipeline.input, "READ", "DESCRIBE_CONFIGS", user=user)
        for topic in (pipeline.clean, pipeline.quarantine):
            self.allow("TOPIC", topic, "CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS", user=user)
        for resource in ("TOPIC", "GROUP", "TRANSACTIONAL_ID"):
            self.allow(resource, pipeline.own(""), "ALL", user=user, prefix=True)

    def connect(self, pipeline: Pipeline, listener: str, properties: dict[str, str]) -> None:
        """Points the gate at a listener, trusting its certificate."""
        trust = {"security.protocol": _PROTOCOLS[listener], "ssl.ca.location": str(self.authority.certificate)}
        pipeline.config["kafka"] = {"brokers": self.listeners[listener], "properties": trust | properties}


@contextmanager
def secured_broker(folder: Path) -> Iterator[SecuredBroker]:
    authority, password = Authority(folder), f"sasl-{secrets.token_hex(8)}"
    listeners = {name: f"{HOST}:{free_port()}" for name in _PROTOCOLS}
    cluster = Cluster(folder, 1)
    with closing(TokenServer(USER)) as tokens:
        settings = cluster.settings[1]
        settings["listeners"] += "".join(f",{name.upper()}://{address}" for name, address in listeners.items())
        settings |= _tls_settings(authority) | _sasl_settings(password, tokens)
        with cluster.running([f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={tokens.keys_url}"]) as kafka:
            for mechanism in (api.ScramMechanism.SCRAM_SHA_256, api.ScramMechanism.SCRAM_SHA_512):
                login = api.UserScramCredentialUpsertion(
                    USER, api.ScramCredentialInfo(mechanism, 4096), password.encode()
                )
                finish(kafka.admin.alter_user_scram_credentials([login]))
            kafka.await_coordinators()
            yield SecuredBroker(kafka, listeners, authority, tokens, password)


def _tls_settings(authority: Authority) -> dict[str, str]:
    protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | _PROTOCOLS
    return {
        "listener.security.protocol.map": ",".join(f"{name.upper()}:{kind}" for name, kind in protocols.items()),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(authority.issue("broker").bundle),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(authority.certificate),
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mtls.ssl.client.auth": "required",
        "allow.everyone.if.no.acl.found": "false",
        "super.users": "User:ANONYMOUS",
    }


def _sasl_settings(password: str, tokens: TokenServer) -> dict[str, str]:
    validator = f"{_SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
    settings = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "plain.sasl.jaas.config": f'{_SECURITY}.plain.PlainLoginModule required user_{USER}="{password}";',
        "scram-sha-256.sasl.jaas.config": f"{_SECURITY}.scram.ScramLoginModule required;",
        "scram-sha-512.sasl.jaas.config": f"{_SECURITY}.scram.ScramLoginModule required;",
        "oauthbearer.sasl.jaas.config": f"{_SECURITY}.oauthbearer.OAuthBearerLoginModule required;",
        "oauthbearer.sasl.server.callback.handler.class": validator,
        # Makes the broker close a connection whose token has expired.
        "oauthbearer.connections.max.reauth.ms": "3600000",
        "sasl.oauthbearer.jwks.endpoint.url": tokens.keys_url,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.expected.issuer": ISSUER,
    }
    return {f"listener.name.sasl.{name}": value for name, value in settings.items()}
