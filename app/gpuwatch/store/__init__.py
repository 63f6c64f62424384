"""The session file and the tables that go in and out of gpuwatch."""
