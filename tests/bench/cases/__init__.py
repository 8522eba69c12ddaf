"""The cases. Each takes a Rig and yields Lines; its docstring is a title and the method."""
