"""What operators do, each as a record on the campaigns topic."""
