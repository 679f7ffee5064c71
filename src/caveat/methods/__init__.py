"""The kinds of member, and how they are stacked into one ensemble."""
