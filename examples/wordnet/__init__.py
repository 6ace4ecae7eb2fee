"""A classifier of WordNet's glosses. Run it with `python -m examples.wordnet FOLDER`."""
