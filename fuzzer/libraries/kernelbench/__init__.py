"""Files in KernelBench's form: `Model`, `ModelNew`, `get_inputs` and `get_init_inputs`."""
