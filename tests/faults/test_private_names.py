"""An upgrade that moves a private name of aiokafka or Faust fails here, by name."""

import ast
import inspect
import re
from importlib.metadata import version
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.consumer.fetcher import Fetcher, FetchResult, PartitionRecords
from aiokafka.producer.message_accumulator import BatchBuilder
from faust.transport.drivers import aiokafka as driver

from streams.kafka import faust_internals, internals

ROOT = Path(__file__).resolve().parents[2]
RELIED_ON = {
    internals: {
        AIOKafkaConsumer: "_client _coordinator _fetcher _subscription",
        AIOKafkaProducer: "_closed _sender",
        BatchBuilder: "_builder _relative_offset",
        Fetcher: "_create_fetch_waiter _notify _prefetch_backoff _records _wait_consume_future",
        FetchResult: "_assignment _partition_records",
        PartitionRecords: (
            "_aborted_producers _consume_aborted_up_to _records _records_iterator _tp"
        ),
    },
    faust_internals: {
        driver.AIOKafkaConsumerThread: "_create_consumer _ensure_consumer",
        driver.Consumer: "_drain_messages _new_consumer_thread _thread",
    },
}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


@pytest.mark.parametrize("module", RELIED_ON, ids=lambda module: module.__name__)
def test_each_private_name_that_we_use_is_listed_and_still_there(module):
    tree = ast.parse(inspect.getsource(module))
    used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for ours in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        used |= {getattr(member, "name", "") for member in ours.body}
    assert set(filter(is_private, used)) == set(" ".join(RELIED_ON[module].values()).split())
    for theirs, names in RELIED_ON[module].items():
        bases = [it for it in theirs.__mro__ if it.__module__.startswith(("aiokafka", "faust"))]
        source = "".join(map(inspect.getsource, bases))
        for name in names.split():
            defined = re.search(rf"def {name}\(|self\.{name}(: [^=\n]+)? = ", source)
            assert defined, f"{theirs.__name__} no longer has {name}"


@pytest.mark.parametrize("ours", [faust_internals.Consumer, faust_internals.ConsumerThread])
def test_each_method_of_faust_that_we_replace_is_still_there(ours):
    added = {"deliver", "make_consumer"}
    replaced = {name for name, it in vars(ours).items() if inspect.isfunction(it)} - added
    assert replaced and all(hasattr(ours.__base__, name) for name in replaced)


def test_no_other_module_reaches_into_another_object():
    for path in (ROOT / "streams").rglob("*.py"):
        if not path.name.endswith("internals.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Attribute) and is_private(node.attr):
                    assert ast.unparse(node.value) in ("self", "cls"), f"{path}:{node.lineno}"


@pytest.mark.parametrize("package", ["aiokafka", "faust-streaming"])
def test_they_are_pinned_exactly(package):
    assert f'"{package}=={version(package)}"' in re.sub(
        r"\[[\w,]+\]==", "==", (ROOT / "pyproject.toml").read_text()
    )
