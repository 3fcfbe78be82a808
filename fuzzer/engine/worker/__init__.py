"""The worker process: draws cases, runs them and judges them. Only this package imports torch."""
