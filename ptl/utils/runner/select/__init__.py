"""Finding suites, and choosing among their tests."""
