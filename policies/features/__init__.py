"""The models that generalise over contexts and arms. docs/policies.md explains them."""
