"""What a server has, uses and allows: worked out from its status. Sizes are in kilobytes."""
