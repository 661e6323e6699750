"""What the Python suites share: sessions, seeds and servers of their own."""
