"""The programs that run models, behind one interface. Each is imported only to load a model."""
