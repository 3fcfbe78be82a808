"""How each kind of op carries and adds error. A module's RULES maps ATen op names to rules."""
