"""The fitted model: what it holds, how it predicts and how it is read. It never samples."""
