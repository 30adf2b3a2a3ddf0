"""Runs stages over Kafka or the embedded log. Knows nothing of bandits."""
