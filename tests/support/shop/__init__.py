"""A tenant app with every common field type, and the awkward kinds of foreign key."""
