"""The spaces that subjects can share. Each makes sets, smooths, finds clusters, writes and draws."""
