"""Files that dpplc writes and reads back. The format is in docs/file-format.md."""
