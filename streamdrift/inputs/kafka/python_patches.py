"""Every use of kafka-python's private parts. They work around faults that no setting avoids.

pyproject.toml pins the library's minor version for this. tests/inputs/test_library_internals.py
fails if these parts change, or if the first fault is fixed and its patch can go.
"""

from typing import Any

from kafka import KafkaProducer, errors

LOGIN_REFUSALS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


def make_patched(client_class: Any, settings: dict[str, Any], sasl: bool) -> Any:
    """Make a consumer, producer or admin client whose network layer is patched."""
    networks = []

    def make_network(**network_settings: Any) -> Any:
        network = client_class.DEFAULT_CONFIG["kafka_client"](**network_settings)
        networks.append(network)
        # The library drops this setting on the way, so a reader would re-create a deleted topic.
        network.cluster.config["allow_auto_create_topics"] = client_class is KafkaProducer
        if sasl:
            stop_at_a_refused_login(network)
        return network

    try:
        return client_class(**settings, kafka_client=make_network)
    except BaseException:
        for network in networks:  # or every failed attempt would leave a thread and its sockets
            network.close()
        raise


def stop_at_a_refused_login(network: Any) -> None:
    """Raise at the next connection after a refused login.

    The library would try the same password until it timed out, and report only the timeout.
    """
    manager = network._manager
    get_connection = manager.get_connection
    refused = False

    def on_failure(connection: Any, error: Exception) -> None:
        nonlocal refused
        # The refusal itself is lost if it is read together with the broker's hanging up.
        hung_up = connection.broker_version_data and isinstance(error, errors.KafkaConnectionError)
        if hung_up or isinstance(error, LOGIN_REFUSALS):
            refused = True

    def get_connection_unless_refused(node_id: object, **options: object) -> Any:
        if refused:
            raise errors.SaslAuthenticationFailedError
        connection = get_connection(node_id, **options)
        if not manager.bootstrapped:
            connection.init_future.add_errback(on_failure, connection)
        return connection

    manager.get_connection = get_connection_unless_refused
