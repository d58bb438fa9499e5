"""What a fitted model is, in arrays alone. Nothing here knows how it was learned."""
