"""One policy a module. `epsilon_greedy.py` is the policy `epsilon-greedy`."""
