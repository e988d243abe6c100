"""How commands read their options, and what they refuse before they ask the server."""
