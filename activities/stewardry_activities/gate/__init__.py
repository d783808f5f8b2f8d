"""The I/O around the gate: loading its inputs, and the approvals and signatures that a call needs."""
