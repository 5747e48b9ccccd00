"""Tells the variables in which Keras counts the calls of a dropout. It needs no TensorFlow."""


def is_seed(variable_name: str) -> bool:
    return variable_name.endswith("seed_generator_state")
