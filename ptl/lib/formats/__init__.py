"""Pure conversions between PBS's text and data."""
