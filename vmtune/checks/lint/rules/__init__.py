"""One module for each subject. A function marked @rule in any of them is a rule."""
