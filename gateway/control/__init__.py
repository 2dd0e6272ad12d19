"""How the operator reaches a running gateway: its operations, and the ways to call them."""
