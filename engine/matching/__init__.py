"""Attribution by user: finds a decision for each conversion that names none.

Touches and conversions meet by user, which proposes a decision. Proposals then meet by order,
which has the last word, so that an order that also came with an id is credited once.
"""
