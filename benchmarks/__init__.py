"""Speed, memory and accuracy beside the peers. `python -m benchmarks [NAME ...]` runs them."""
