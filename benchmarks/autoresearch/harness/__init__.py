"""The protected code. It is copied into each project, so its imports are relative."""
