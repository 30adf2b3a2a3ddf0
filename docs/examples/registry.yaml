# Avro and Protobuf, as Schema Registry's serializers write them.
registry: http://localhost:8081
sources:
  served-avro:
    format: avro
    impressions:
      id: request_id
      ts: served_at
      campaign: ad.campaign
      arm: [ad.creative_id, ad.creative]     # renamed in the schema's second version
      context: {device: device}
  orders-protobuf:
    format: protobuf
    conversions:
      id: request_id
      ts: placed_at
      conversion_id: order_id
      value: {from: total.micros, scale: 0.000001}
      retracted: {from: state, map: {REFUNDED: true}}
