"""Which conversions a campaign is credited with, and what each is worth."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from engine.campaigns.setting import Setting, duration_text
from engine.errors import InputError

MAX_TYPES = 100
MAX_RATES = 300
# By default, refunds are taken for this many conversion windows after the impression.
REFUND_WINDOWS = 4


class Worth(NamedTuple):
    weight: float = 1.0
    value: float | None = None  # stands in for the conversion's own


@dataclass(frozen=True)
class Crediting:
    types: tuple[tuple[str, Worth], ...] = ()  # with none, every type counts
    currency: str | None = None
    rates: tuple[tuple[str, float], ...] = ()
    refunds_ms: int | None = None

    def refund_window_ms(self, conversion_ms: int) -> int:
        return REFUND_WINDOWS * conversion_ms if self.refunds_ms is None else self.refunds_ms

    @property
    def all_rates(self) -> dict[str, float]:
        """A value with no currency is in the campaign's own."""
        return {"": 1.0, self.currency or "": 1.0, **dict(self.rates)}

    @property
    def spec(self) -> dict[str, Any] | None:
        types = {
            name: {"weight": worth.weight} if worth.value is None else {"value": worth.value}
            for name, worth in self.types
        }
        refunds = self.refunds_ms is not None and duration_text(self.refunds_ms)
        spec = {
            "types": types,
            "currency": self.currency,
            "rates": dict(self.rates),
            "refunds": refunds,
        }
        return {key: value for key, value in spec.items() if value} or None


def parse_crediting(setting: Setting) -> Crediting:
    keys = setting.keys(("types", "currency", "rates", "refunds"), "{types: [purchase]}")
    currency = None if keys["currency"].absent else _currency(keys["currency"])
    rates: dict[str, float] = {}
    for written, rate in keys["rates"].entries("{EUR: 1.08}", MAX_RATES).items():
        code = _currency(Setting(f"a currency in {keys['rates'].place}", written))
        if code in rates:
            raise InputError(f"{keys['rates'].place} names {code} twice; keep one rate")
        rates[code] = rate.number(1e-12, 1e9, f"give what one {code} is worth, such as 1.08")
        if code == currency and rates[code] != 1:
            rate.refuse(f"{code} is the campaign's own currency, so its rate is 1")
    if rates and not currency:
        keys["currency"].refuse("name the currency that the rates convert to, such as USD")
    refunds_ms = None if keys["refunds"].absent else keys["refunds"].duration_ms()
    return Crediting(_types(keys["types"]), currency, tuple(sorted(rates.items())), refunds_ms)


def _currency(setting: Setting) -> str:
    if not re.fullmatch("[A-Za-z]{1,8}", setting.name()):
        setting.refuse("use a currency's code, such as USD")
    return setting.name().upper()


def _types(setting: Setting) -> tuple[tuple[str, Worth], ...]:
    if isinstance(setting.value, list):
        names = {it.name() for it in setting.items("[purchase, signup]", MAX_TYPES)}
        return tuple((name, Worth()) for name in sorted(names))
    entries = setting.entries("{purchase: {weight: 1}, signup: {value: 5}}", MAX_TYPES)
    return tuple((name, _worth(entries[name])) for name in sorted(entries))


def _worth(setting: Setting) -> Worth:
    keys = setting.keys(("weight", "value"), "{weight: 0.5} or {value: 5}")
    if keys["value"].absent:
        return Worth() if keys["weight"].absent else Worth(keys["weight"].number(0, 1e6))
    if not keys["weight"].absent:
        setting.refuse("give a weight or a fixed value, not both")
    return Worth(value=keys["value"].number(-1e9, 1e9))
