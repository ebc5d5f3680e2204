"""Keys: basic and advanced, gather and scatter."""
