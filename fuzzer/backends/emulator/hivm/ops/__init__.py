"""The meaning of each op that does not steer control. A handler turns an op into a function of its operands' values."""
