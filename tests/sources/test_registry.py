"""Avro and Protobuf from confluent-kafka's serializers, with a real broker and registry."""

import base64
import threading
import time
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.request import urlopen

import orjson
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.timestamp_pb2 import Timestamp

from engine.sources import registry as schemas
from engine.sources.framed import FramedFormat
from streams.errors import Postponed
from tests.sources.support import Example, counts
from tests.support.cli import wait_for

pytestmark = pytest.mark.kafka

NOW = int(time.time()) - 600
ORDER = """
name: "order.proto" package: "shop" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
enum_type {name: "State" value {name: "PAID" number: 0} value {name: "REFUNDED" number: 1}}
message_type {name: "Money" field {name: "micros" number: 1 type: TYPE_INT64}}
message_type {
  name: "Order"
  field {name: "request_id" number: 1 type: TYPE_STRING}
  field {name: "order_id" number: 2 type: TYPE_UINT64}
  field {name: "placed_at" number: 3 type_name: ".google.protobuf.Timestamp"}
  field {name: "total" number: 4 type_name: ".shop.Money"}
  field {name: "state" number: 5 type_name: ".shop.State"}
}"""


def record(name, **fields):
    listed = [{"name": field, "type": type_} for field, type_ in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def served(url, subject, version):
    """Writes impressions. The second version renames a field, and keeps `Ad` apart."""
    client, creative = SchemaRegistryClient({"url": url}), ["creative", "creative_id"][version]
    ad = record("Ad", campaign="string", **{creative: "string"})
    references = []
    if version:
        client.register_schema(f"{subject}-ad", Schema(orjson.dumps(ad).decode(), "AVRO"))
        ad, references = "Ad", [SchemaReference("Ad", f"{subject}-ad", 1)]
    moment = {"type": "long", "logicalType": "timestamp-micros"}
    schema = record(
        "Served", request_id="string", served_at=moment, ad=ad, device=["null", "string"]
    )
    write = AvroSerializer(client, Schema(orjson.dumps(schema).decode(), "AVRO", references))

    def value(id_, arm):
        event = {"request_id": id_, "served_at": datetime.fromtimestamp(NOW, UTC), "device": None}
        event["ad"] = {"campaign": "spring", creative: arm}
        return write(event, SerializationContext(subject, "value"))

    return value


@cache
def order_type():
    pool = descriptor_pool.Default()
    pool.Add(text_format.Parse(ORDER, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


def ordered(url, subject, **fields):
    order = order_type()
    write = ProtobufSerializer(order, SchemaRegistryClient({"url": url}))
    message = order(placed_at=Timestamp(seconds=NOW + 5), **fields)
    return write(message, SerializationContext(subject, "value"))


@pytest.fixture
def door(registry):
    """Stands before the registry: it wants a password, and fails while it is not `open`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            code, body = 503, b""
            signed = "Basic " + base64.b64encode(b"reader:s3cret-word").decode()
            if server.open and self.headers["Authorization"] == signed:
                try:
                    code, body = 200, urlopen(registry + self.path).read()
                except HTTPError as error:
                    code, body = error.code, error.read()
            self.send_response(code)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.open, server.url = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_registry_that_is_down_pauses_its_sources_and_loses_nothing(kafka_engine, registry, door):
    engine, example = kafka_engine, Example("registry", kafka_engine)
    engine.apply(spring={"arms": ["red", "blue"], "goal": "value"})
    old, new = (served(registry, example.topic("served-avro"), version) for version in (0, 1))
    for value in [old("a", "red"), new("b", "blue"), old("c", "red"), old("d", "red")[:-3], b"{}"]:
        example.put("served-avro", value, partition=0)
    for fields in [
        {"request_id": "a", "order_id": 1, "total": {"micros": 12_500_000}},
        {"request_id": "b", "order_id": 2, "total": {"micros": 9_000_000}},
        {"request_id": "b", "order_id": 2, "state": "REFUNDED"},
    ]:
        example.put("orders-protobuf", ordered(registry, example.topic("orders"), **fields))
    engine.send("impressions", [{"id": "e", "ts": NOW * 1000, "campaign": "spring", "arm": "blue"}])

    flags = [*example.flags, "--registry", door.url, "--registry-username", "reader"]
    with engine.running(*flags, env={"BANDITSTREAM_REGISTRY_PASSWORD": "s3cret-word"}) as worker:

        def paused():
            status = engine.status()
            waiting = sum("is paused" in it and "503" in it for it in status["warnings"])
            return waiting == 2 and status["events"]["impressions"]["counted"] and status

        status = wait_for(paused, 120, "the pause, while the other topics go on")
        assert (status["events"]["impressions"]["received"], status["clock"]) == (1, None)
        door.open = True
        expected = {"red": (2, 0, 1, 12.5), "blue": (2, 0, 0, 0)}

        def all_is_read():
            # The counts are also right without the refunded order, whose partition may still wait.
            status = engine.status()
            received = [it["received"] for it in status["events"].values()]
            return received == [6, 0, 3] and "spring" in status["campaigns"]

        wait_for(all_is_read, what="every partition to go on")
        wait_for(lambda: counts(engine.status()) == expected, 120, "the counts")
        wait_for(lambda: engine.status()["counted_for_nothing"]["retracted"], what="the refund")
        assert not [it for it in engine.status()["warnings"] if "paused" in it]
    reasons = sorted(it["reason"] for it in engine.documents(engine.topics.dead_letters).values())
    assert [it[:25] for it in reasons] == ["it does not fit its Avro ", "it does not start with a "]
    assert "s3cret-word" not in worker.log.read_text()


def test_an_unknown_schema_is_believed_only_of_a_registry_that_knows_the_others(
    registry, prefix, monkeypatch
):
    monkeypatch.setattr(schemas, "UNKNOWN_SECONDS", 0)
    format_ = FramedFormat(schemas.Registry(registry))
    good, stray = served(registry, prefix, 0)("a", "red"), b"\0\x7f\0\0\0rubbish"

    def attempt(values):
        try:
            return next(format_.parse(values))
        except Postponed as pause:
            return pause.reason

    for _ in range(3):
        assert "has no schema 2130706432" in wait_for(lambda: attempt([stray]))
        time.sleep(0.1)
    wait_for(lambda: isinstance(attempt([stray, good]), tuple))
    records, positions, rejects = attempt([stray, good])
    assert (records[0]["request_id"], list(positions)) == ("a", [1])
    assert rejects == [(0, "the registry has no schema 2130706432")]
