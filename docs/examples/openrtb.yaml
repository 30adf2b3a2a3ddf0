# Win notices that carry their OpenRTB request and bid, and a click tracker's redirects.
sources:
  auction-wins:
    impressions:
      id: bid.id
      ts: {from: won_at, unit: s}
      campaign: bid.cid
      arm: bid.crid
      cost: {from: price, scale: 0.001}      # a price per thousand
      user: [request.user.buyeruid, request.device.ifa]
      context:
        os: request.device.os
        site: [request.site.domain, request.app.bundle]
        width: request.imp[0].banner.w
      propensity: bid.ext.bandit.propensity
      slice: bid.ext.bandit.slice
      candidates: bid.ext.bandit.candidates
  click-redirects:
    clicks:
      when: {$header.verdict: human}
      id: $key
      ts: $timestamp
