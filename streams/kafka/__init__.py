"""The Kafka back end: Faust agents, with our own transactions and restore."""
