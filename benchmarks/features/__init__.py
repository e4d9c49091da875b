"""Semantic features against bag of words and a direct score, on rated sentences from reviews."""
