"""From the calls that a model asks for to their receipts: the loop, the gate and execution."""
