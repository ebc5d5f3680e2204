"""The tracer: what happens to an op between its public function and its kernel."""
