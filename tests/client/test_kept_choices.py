import copy
import pickle

import pytest

from banditstream import Client


@pytest.mark.parametrize("parts", [{}, {"parts": {"image": "beach"}}])
def test_a_choice_can_be_kept_until_its_ad_is_shown(parts):
    head = {"format": 1, "campaign": "spring", "version": 1, "tree": {"weights": [1]}}
    client = Client.from_documents([head | {"arms": [{"name": "red", **parts}]}])
    choice = client.choose("spring", "req-1", {"device": "ios"}, ts=5)
    for kept in (pickle.loads(pickle.dumps(choice)), copy.deepcopy(choice)):
        assert kept == choice
        assert kept.impression() == choice.impression()
