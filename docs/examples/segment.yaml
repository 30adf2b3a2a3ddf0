# Track calls of every kind on one topic. Orders know their buyer, but no ad.
sources:
  analytics-events:
    impressions:
      when: {type: track, event: Ad Viewed}
      id: properties.impression_id
      ts: timestamp
      campaign: properties.campaign
      arm: properties.creative
      user: [userId, anonymousId]
      context: {country: context.location.country}
      version: null                          # the call's own `version` is not a policy's
    clicks:
      when: {event: Ad Clicked}
      id: properties.impression_id
      ts: timestamp
    conversions:
      - &order
        when: {event: Order Completed}
        ts: timestamp
        user: [userId, anonymousId]
        advertiser: {value: acme}
        conversion_id: properties.order_id
        type: {value: purchase}
        value: properties.total
        currency: properties.currency
      - <<: *order
        when: {event: [Order Refunded, Order Cancelled]}
        retracted: {value: true}
