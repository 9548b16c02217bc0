"""What a study keeps, in a folder or in memory."""
