import pandas as pd
import pyarrow as pa
import pytest

from banditstream import Client

IDS = ["a", "b", "c"]
DEVICES = {"device": ["ios", "web", "ios"]}


@pytest.fixture
def client():
    leaves = [{"weights": [1, 0]}, {"weights": [0, 1]}]
    tree = {"field": "device", "values": {"ios": 0}, "default": 1, "children": leaves}
    control = {"name": "control", "share": 500_000, "tree": tree}
    arms = [{"name": "red"}, {"name": "blue"}]
    head = {"format": 1, "campaign": "spring", "version": 1}
    return Client.from_documents([head | {"arms": arms, "tree": tree, "groups": [control]}])


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_a_table_of_contexts_is_read_by_row(client, table):
    assert client.choose_many("spring", IDS, table(DEVICES)).arms == ["red", "blue", "red"]
    found = client.probabilities_many("spring", table(DEVICES))
    assert [found.rows[row] for row in found.row_of] == [(1, 0), (0, 1), (1, 0)]


@pytest.mark.parametrize("dtype", ["string", "Int64", "float64"])
def test_a_missing_user_is_no_user(client, dtype):
    users = pd.Series([7, None, 8], dtype="Int64").astype(dtype)
    expected = client.choose_many("spring", IDS, users=["7", None, "8"])
    assert client.choose_many("spring", IDS, users=users) == expected
    assert client.choose("spring", "b", user=users[1]).user is None


def test_one_id_is_not_taken_for_its_letters(client):
    with pytest.raises(ValueError, match="use a list"):
        client.choose_many("spring", "req-1")
