"""Who is enrolled, how a track is matched against them, and when it is nobody."""
