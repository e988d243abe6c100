"""Deciding where and when each test runs, and driving the workers that run them."""
