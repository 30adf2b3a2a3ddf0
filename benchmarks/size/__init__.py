"""What a worker needs for each pending decision, on real Kafka."""
