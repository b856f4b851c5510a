"""Builders of models, and the oracles and checks that several tests share."""
