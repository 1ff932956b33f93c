"""`opdiff.check`: a Python callable as the subject, in its caller's process."""
