"""The client: chooses arms from the policies that it holds, with no I/O."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

from banditstream import batch
from banditstream.errors import BadDocument, NoChoice
from banditstream.gateway import Gateway
from banditstream.parsing import RawDocument
from banditstream.results import Choice, Choices, Health, ProbabilityTable, Rate
from banditstream.sources.file import FileSource
from banditstream.sources.http import HttpSource
from banditstream.sources.source import Source
from banditstream.store import Store
from banditstream.values import Context, Name, as_name, as_user, with_seen

FilePath = str | os.PathLike[str]

_new_tuple = tuple.__new__  # a named tuple's own constructor takes twice as long


class Client:
    """Make one with a `from_…` method, and share it between threads. It survives a fork."""

    def __init__(self, source: Source | None = None) -> None:
        self._source = source
        self._store = source.store if source else Store()

    @classmethod
    def from_documents(cls, documents: Iterable[RawDocument] = ()) -> Self:
        """Holds these documents, as JSON or decoded, until `update` brings others."""
        client = cls()
        for document in [documents] if isinstance(documents, Mapping | str | bytes) else documents:
            client.update(document)
        return client

    @classmethod
    def from_file(cls, path: FilePath) -> Self:
        """Reads what `banditstream policy` prints, and follows the file as it changes."""
        source = FileSource(path)
        source.load()
        if not source.store.policies and (problem := source.store.health(None).problem):
            raise BadDocument(f"{source.place}: {problem}")
        source.start()
        return cls(source)

    @classmethod
    def from_http(
        cls,
        url: str,
        *,
        token: str | None = None,
        campaigns: Iterable[Name] = (),
        timeout: float = 10.0,
    ) -> Self:
        """Follows the gateway whose root is `url`. `campaigns` and `timeout` are as for Kafka."""
        source = HttpSource(Gateway(url, token), _campaign_names(campaigns))
        source.open(timeout)
        return cls(source)

    @classmethod
    def from_kafka(
        cls,
        bootstrap: str,
        prefix: str = "bandit",
        *,
        campaigns: Iterable[Name] = (),
        timeout: float = 10.0,
        security_protocol: str | None = None,
        sasl_mechanism: str | None = None,
        sasl_username: str | None = None,
        sasl_password: str | None = None,
        ssl_ca_file: FilePath | None = None,
        ssl_cert_file: FilePath | None = None,
        ssl_key_file: FilePath | None = None,
    ) -> Self:
        """Follows `<prefix>.policies`, for the given campaigns or else all.

        Raises Unavailable if the first load takes over `timeout` seconds. With 0 it returns at
        once, and loads in the background.
        """
        from banditstream.sources.kafka import KafkaSource
        from banditstream.sources.kafka_security import Security

        login = sasl_mechanism, sasl_username, sasl_password
        security = Security(security_protocol, *login, ssl_ca_file, ssl_cert_file, ssl_key_file)
        source = KafkaSource(bootstrap, f"{prefix}.policies", security, _campaign_names(campaigns))
        source.open(timeout)
        return cls(source)

    def update(self, document: RawDocument) -> None:
        """Takes a document, or raises BadDocument and keeps the one in use."""
        self._store.put(document)

    def choose(
        self,
        campaign: Name,
        id: Name,
        context: Context | None = None,
        candidates: Iterable[Name] | None = None,
        *,
        user: Name | None = None,
        ts: int | None = None,
        default: Name | None = None,
        seen: Mapping[Any, int] | None = None,
    ) -> Choice:
        """Draws an arm. The same policy, id and candidates always give the same one.

        `ts` is the request's time in epoch milliseconds, by default now. With no policy or no
        eligible arm this raises NoChoice, or serves `default` in the slice `fallback`. `seen`
        says how often this user has seen each arm.
        """
        if type(campaign) is not str:
            campaign = as_name(campaign, "campaign")
        if type(id) is not str or not id:
            id = as_name(id, "id")
        if user is not None:
            user = as_user(user)
        # A copy, since the caller may reuse theirs. Calls are most of the cost here, so the usual
        # case of each step makes none.
        context = with_seen(context, seen) if seen or not context else {**context}
        try:
            policy = self._store.policies.get(campaign) or self._store.policy(campaign)
            lottery = policy.lottery(
                policy.only_group or policy.group_of(user or id), context, candidates, ts
            )
        except NoChoice:
            if default is None:
                raise
            arm = as_name(default, "default")
            return Choice(arm, 1.0, "fallback", None, None, None, campaign, id, context, user, ts)
        arm, propensity, slice = lottery.draw(policy.ticket(id))
        version, group, arms = lottery.version, lottery.group, lottery.arms
        parts = policy.parts.get(arm) if policy.parts else None
        row = arm, propensity, slice, version, group, arms, campaign, id, context, user, ts, parts
        return _new_tuple(Choice, row)

    def probabilities(
        self,
        campaign: Name,
        context: Context | None = None,
        candidates: Iterable[Name] | None = None,
        *,
        id: Name | None = None,
        user: Name | None = None,
        group: str | None = None,
        ts: int | None = None,
        seen: Mapping[Any, int] | None = None,
    ) -> dict[str, float]:
        """Each eligible arm's propensity. Raises NoChoice where `choose` would.

        In an experiment these are given the group: `group`, else that of `user`, else that of
        `id`, else `main`.
        """
        policy = self._store.policy(as_name(campaign, "campaign"))
        unit = as_user(user) or (None if id is None else as_name(id, "id"))
        chosen_group = policy.group_of(unit) if group is None else policy.group_named(group)
        context = with_seen(context, seen)
        return policy.lottery(chosen_group, context, candidates, ts).probabilities()

    def rate(self, campaign: Name, arm: Name, context: Context | None = None) -> Rate:
        """The arm's expected goal per impression in this context. Raises NoChoice if unknown."""
        policy = self._store.policy(as_name(campaign, "campaign"))
        return policy.rate(as_name(arm, "arm"), context or {})

    def choose_many(
        self,
        campaign: Name,
        ids: Collection[Name],
        contexts: batch.Contexts | None = None,
        candidates: Collection[Iterable[Name] | None] | None = None,
        *,
        users: Collection[Name | None] | None = None,
        ts: Collection[int] | int | None = None,
        default: Name | None = None,
        seen: batch.Exposures | None = None,
    ) -> Choices:
        """`choose` for columns with an entry for each request: lists, or NumPy or Arrow arrays.

        `contexts` is a column of mappings, a mapping of columns or a dataframe. `ts` may be a
        single time.
        """
        name = as_name(campaign, "campaign")
        requests = batch.requests(ids, contexts, candidates, users, ts, seen)
        if default is None:
            return batch.choose_each(self._store.policy(name), requests, None)
        policy = self._store.policies.get(name)
        return batch.choose_each(policy, requests, as_name(default, "default"))

    def probabilities_many(
        self,
        campaign: Name,
        contexts: batch.Contexts | None = None,
        candidates: Collection[Iterable[Name] | None] | None = None,
        *,
        ids: Collection[Name] | None = None,
        users: Collection[Name | None] | None = None,
        group: str | None = None,
        ts: Collection[int] | int | None = None,
        seen: batch.Exposures | None = None,
    ) -> ProbabilityTable:
        """`probabilities` for columns like those of `choose_many`; give at least one."""
        policy = self._store.policy(as_name(campaign, "campaign"))
        requests = batch.requests(ids, contexts, candidates, users, ts, seen)
        return batch.tabulate(policy, requests, group)

    @property
    def campaigns(self) -> list[str]:
        return sorted(self._store.policies)

    def health(self, campaign: Name | None = None) -> Health:
        """How fresh one campaign's policy is, or the stalest of them all."""
        return self._store.health(None if campaign is None else as_name(campaign, "campaign"))

    def close(self) -> None:
        """Stops refreshing. The policies already held keep serving."""
        if self._source:
            self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        place = self._source.place if self._source else "documents"
        return f"<Client of {place}, campaigns: {len(self._store.policies)}>"


def _campaign_names(campaigns: Iterable[Name]) -> list[str]:
    listed = [campaigns] if isinstance(campaigns, str) else campaigns
    return [as_name(campaign, "campaign") for campaign in listed]
