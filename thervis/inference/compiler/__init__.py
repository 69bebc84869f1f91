"""The fast form of a network, derived from its Keras model and run by OpenVINO on the CPU."""
