"""How each kind of op carries and adds error. Each module's RULES maps ATen op names to rules."""
