"""Choosing alpha: the fold loop and information criteria."""
